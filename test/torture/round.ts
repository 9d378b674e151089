import { setTimeout as sleep } from 'node:timers/promises';
import { abortable } from '../../runtime/model/waiting.js';
import type { Row } from '../support/records.js';
import { type Arena, openArena, type Pair, type Route, type Setting } from './arena.js';
import { check, isRowZero } from './checker.js';
import type { End, Table } from './ends.js';
import { HANG_MS } from './pod.js';
import { Random } from './random.js';

/** Longer than a running publisher takes to notice DDL that came with no write, and to reload a small table. */
const DDL_PATIENCE_MS = 60_000;

export interface Round extends Setting {
  seed: string;
  /** How many must strike. */
  faults: number;
  /** Whether the last of them is one that only a deadline can end. */
  slowFault?: boolean;
  /** How many times its share a lane may take, so that the round does not wait for its slowest. */
  elasticity?: number;
}

export interface Strike {
  name: string;
  at: 'source' | 'destination' | 'publisher';
  /** Unset for a fault of the publisher, which meets every flow. */
  flow?: string;
}

export interface Outcome {
  /** The faults that struck, in order. */
  struck: Strike[];
  routes: (Pair & { flow: string; writes: number; records: number; rows: number })[];
}

/** Faults that follow one another. Those of different lanes overlap. */
interface Lane extends Pick<End, 'faults' | 'slowFaults'> {
  at: Strike['at'];
  route?: Route;
}

/** From empty destinations to a verdict. It throws, with the seed, unless all is well. */
export async function playRound(round: Round): Promise<Outcome> {
  const random = new Random(round.seed);
  const arena = await openArena(round, random.fork('arena'));
  const play = new Play(arena, random);
  try {
    await play.torment(round);
    await play.settle();
    const { routes, findings } = await play.judge();
    const crashes = arena.pods.flatMap(({ crash, log }) => crash ?? /.*InternalError.*/.exec(log) ?? []);
    findings.push(...arena.leaks(), ...crashes);
    if (findings.length > 0) throw new Error(findings.join('\n'));
    return { struck: play.struck, routes };
  } catch (cause) {
    const faults = play.struck.map(({ name, at, flow }) => (flow ? `${flow} ${at} ${name}` : name));
    const story = [
      `Seed ${round.seed}, with ${arena.routes.map(titleOf).join(', ')}, after: ${faults.join(', ')}`,
      ...((await arena.report()) ?? []).map((report) => JSON.stringify(report)),
      ...arena.pods.map(({ log }) => log.split('\n').slice(-60).join('\n')),
    ];
    throw new Error([(cause as Error).message, ...story].join('\n\n'), { cause });
  }
}

const titleOf = ({ flow, pair }: Route) => `${flow} (${pair.source} to ${pair.destination})`;
const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);

/** A fault's own calls to a server have no deadline. One that hangs must fail the round, and by name. */
function bounded<T>(what: string, work: Promise<T>) {
  return abortable(work, AbortSignal.timeout(2 * HANG_MS)).catch((cause: Error) => {
    throw new Error(`${what}: ${cause.message}`, { cause });
  });
}

class Play {
  readonly struck: Strike[] = [];
  private readonly lanes: Lane[];
  /** Row 0 of each steady table as it was first loaded, where a reload would overwrite it. */
  private readonly firstLoads = new Map<string, Row[]>();

  constructor(
    private readonly arena: Arena,
    private readonly random: Random,
  ) {
    this.lanes = [
      { at: 'publisher', ...arena.publisher },
      ...arena.routes.flatMap((route): Lane[] => [
        { at: 'source', route, ...route.source },
        { at: 'destination', route, ...route.destination },
      ]),
    ];
  }

  async torment({ faults, slowFault, elasticity = 1 }: Round) {
    const { arena, lanes } = this;
    const { routes, until, latest } = arena;
    const strikers = lanes.map((lane, index) => this.striker(lane, lane.faults, this.random.fork(`lane ${index}`)));
    await until('the publisher has started', () => routes.every(({ flow }) => latest(flow)?.holder));

    const loaded = new Map(routes.map((route) => [route, this.awaitLoad(route)]));
    // The faults are dealt to the lanes in turn, and the publisher's has two turns.
    const turns = [...lanes, lanes[0]];
    const dealt = Array.from({ length: faults - (slowFault ? 1 : 0) }, (_, index) => turns[index % turns.length]);
    let left = dealt.length - lanes.length;
    await this.together([
      ...loaded.values(),
      ...strikers.map(async (strike, index) => {
        const { route } = lanes[index];
        // The first load meets a fault from each lane, but it would hide whatever was lost before it.
        await strike(false);
        await (route ? loaded.get(route) : Promise.all(loaded.values()));
        const most = elasticity * dealt.filter((lane) => lane === lanes[index]).length;
        for (let own = 1; own < most && left-- > 0; own++) await strike(true);
      }),
    ]);
    const hasDoneAll = ({ source }: Route) => Object.values(source.workload.done).every(Boolean);
    await until('every kind of write was made', () => routes.every(hasDoneAll));
    if (slowFault) await this.strikeSlowly();
  }

  /** Waits until the publisher says that it is done. */
  async settle() {
    const { routes, pods, until, report } = this.arena;
    const isWell = async () =>
      (await report())?.every(
        ({ phase, problem, outbox }) => phase === 'Running' && !problem && !outbox.pendingMessages,
      );
    await Promise.all(routes.map(({ source }) => source.workload.stop()));
    const inOrder = [
      routes.flatMap(({ source }) => source.topic ?? []),
      routes.map(({ flow }) => flow),
      routes.flatMap(({ destination }) => destination.topic ?? []),
    ];
    for (const flows of inOrder.filter(({ length }) => length > 0)) {
      const publish = async () => (await pods[0].command('publish', ...flows)).succeeded;
      await until('all is delivered', async () => (await isWell()) && publish());
    }
    await until('every reload is done', isWell);
  }

  async judge() {
    const findings: string[] = [];
    const routes: Outcome['routes'] = [];
    for (const route of this.arena.routes) {
      let rows = 0;
      for (const table of route.source.tables) {
        const verdict = await this.verdictOn(route, table, findings.length === 0);
        rows += verdict.rows;
        findings.push(...verdict.findings.map((finding) => `${titleOf(route)} ${finding}`));
      }
      const writes = sum(Object.values(route.source.workload.done));
      routes.push({ ...route.pair, flow: route.flow, writes, records: this.delivered(route), rows });
    }
    return { routes, findings };
  }

  /** A steady table is compared once, with no second chance. The others may still be waiting for their last reload. */
  private async verdictOn({ flow, source, destination }: Route, table: Table, mayWait: boolean) {
    for (const deadline = performance.now() + DDL_PATIENCE_MS; ; await sleep(2000)) {
      const verdict = await check(source, destination, table, this.firstLoads.get(`${flow} ${table.name}`) ?? []);
      if (verdict.findings.length === 0 || table.steady || !mayWait || performance.now() > deadline) return verdict;
    }
  }

  /** Gives a function that deals faults until one has struck. */
  private striker({ at, route }: Lane, faults: Lane['faults'], random: Random) {
    const deck = random.fork('deck').deck(faults);
    let turn = 0;
    return async (paced: boolean) => {
      for (let misses = 0; misses < 10; misses++) {
        // Most faults meet a flow at work, and the others one that is still recovering.
        if (misses > 0 || (paced && !random.oneIn(4)))
          await this.awaitProgress(route ?? random.pick(this.arena.routes));
        await sleep(random.between(0, 300));
        const { name, strike } = deck.next().value;
        const what = `${name} at the ${at} of ${route?.flow ?? 'the round'}`;
        if (await bounded(what, strike(random.fork(++turn))))
          return void this.struck.push({ name, at, flow: route?.flow });
      }
      throw new Error(`No fault strikes the ${at} of ${route?.flow ?? 'the round'}`);
    };
  }

  /** The other flows come to rest meanwhile, which leaves the processors to other rounds. */
  private async strikeSlowly() {
    const random = this.random.fork('slow');
    const choices = this.lanes.flatMap((lane) => (lane.slowFaults ?? []).map((fault) => ({ lane, fault })));
    const { lane, fault } = random.pick(choices);
    const resting = this.arena.routes.filter((route) => lane.route && route !== lane.route);
    await Promise.all(resting.map(({ source }) => source.workload.stop()));
    await this.striker(lane, [fault], random)(true);
  }

  /** The first failure ends the others, so that no fault goes on after its round. */
  private async together(tasks: Promise<unknown>[]) {
    const all = Promise.all(tasks);
    await all.catch(() => this.arena.abandon('the round has failed'));
    await Promise.allSettled(tasks);
    await all;
  }

  private delivered({ flow }: Route) {
    return sum(this.arena.latest(flow)?.tables.map((table) => table.deliveredRecords) ?? []);
  }

  private awaitProgress(route: Route) {
    const before = this.delivered(route);
    return this.arena.until(`${route.flow} delivers more`, () => this.delivered(route) > before);
  }

  private async awaitLoad({ flow, source, destination }: Route) {
    for (const { name } of source.tables.filter(({ steady }) => steady)) {
      await this.arena.until(`${flow} has loaded ${name}`, () => {
        const table = this.arena.latest(flow)?.tables.find(({ object }) => object === name);
        return table?.phase === 'Live' && table.deliveredRecords > 0;
      });
      if (destination.holds !== 'State') continue;
      this.firstLoads.set(`${flow} ${name}`, (await destination.records(name)).filter(isRowZero));
    }
  }
}
