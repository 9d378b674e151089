import { setTimeout as sleep } from 'node:timers/promises';
import { MAIN } from '../support/sluice.js';
import { type Arena, openArena, type StoreKind } from './arena.js';
import { check, type Verdict } from './checker.js';
import { type Fault, FAULTS } from './faults.js';
import { Random } from './random.js';
import { TABLES } from './workload.js';

const FAULTS_BEFORE_LOAD = 3;

export interface Round {
  seed: string;
  store: StoreKind;
  /** How many must strike. */
  faults: number;
  /** One of them. */
  slowFault?: Fault;
  /** The command under test. */
  main?: string;
}

export interface Outcome extends Verdict {
  /** The faults that struck, in order. */
  struck: string[];
  transactions: number;
}

/** From an empty lake to a verdict. It throws, with the seed, unless all is well. */
export async function playRound(round: Round): Promise<Outcome> {
  const random = new Random(round.seed);
  const arena = await openArena(round.store, round.main ?? MAIN, random.fork('arena'));
  const struck: string[] = [];
  try {
    await torment(arena, round, random, struck);
    await settle(arena);
    const verdict = await check(arena.source, arena.lake);
    const crashes = arena.pods.flatMap(({ crash, log }) => crash ?? /.*InternalError.*/.exec(log) ?? []);
    const findings = [...verdict.findings, ...arena.leaks(), ...crashes];
    if (findings.length > 0) throw new Error(findings.join('\n'));
    return { ...verdict, struck, transactions: Object.values(arena.workload.done).reduce((sum, count) => sum + count) };
  } catch (cause) {
    const logs = arena.pods.map(({ log }) => log.split('\n').slice(-30).join('\n'));
    const story = [`Seed ${round.seed}, after: ${struck.join(', ')}`, JSON.stringify(await arena.report()), ...logs];
    throw new Error([(cause as Error).message, ...story].join('\n\n'), { cause });
  }
}

async function torment(arena: Arena, { store, faults, slowFault }: Round, random: Random, struck: string[]) {
  const deck = random.fork('deck').deck(FAULTS.filter(({ only = store }) => only === store));
  let turn = 0;
  const play = async ({ name, strike }: Fault) => {
    if (await strike(arena, random.fork(++turn))) struck.push(name);
  };

  await arena.until('the tables are declared', async () => (await arena.report())?.tables.length);
  let beside: Promise<void> | undefined;
  const quick = faults - (slowFault ? 1 : 0);
  while (struck.length < quick) {
    const fault = deck.next().value;
    if (fault.inLake) {
      await beside;
      beside = struck.length < quick ? play(fault) : undefined;
    } else {
      // Most faults meet a publisher at work, and the others one that is still recovering.
      if (!random.oneIn(4)) await awaitProgress(arena);
      await sleep(random.between(0, 300));
      if (struck.length === quick - 1) await beside;
      if (struck.length < quick) await play(fault);
    }
    await arena.takeReadings();
    // The first load meets faults too, but it would hide whatever was lost before it.
    if (turn === FAULTS_BEFORE_LOAD) await awaitLoad(arena);
  }
  await beside;
  while (struck.length < faults) await awaitProgress(arena).then(() => play(slowFault!));
  await arena.until('every kind of write was made', () => Object.values(arena.workload.done).every(Boolean));
}

function awaitLoad({ until, report }: Arena) {
  const steady = TABLES.filter((table) => table.steady).map(({ name }) => name);
  return until('the tables are loaded', async () => {
    const live = (await report())?.tables.filter(({ phase }) => phase === 'Live').map(({ object }) => object);
    return steady.every((name) => live?.includes(name));
  });
}

/** Waits until the slot has moved past where the log ends now. */
async function awaitProgress({ source, until }: Arena) {
  const [{ lsn }] = await source.query('SELECT pg_current_wal_lsn() AS lsn');
  const passed = 'SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn >= $1';
  await until('the reader has caught up', async () => (await source.query(passed, [lsn])).length > 0);
}

/** Waits until the publisher says that it is done. The lake is then compared once, with no second chance. */
async function settle(arena: Arena) {
  const { workload, pods, until, report } = arena;
  const isDone = async () => {
    const flow = await report();
    return flow?.phase === 'Running' && !flow.problem && flow.outbox.bytes === 0;
  };
  await workload.stop();
  await awaitProgress(arena);
  await until('all is delivered', isDone);
  // Some DDL leaves nothing in the log. This has the catalog looked at now rather than in a few seconds.
  await pods[0].command('publish', 'erp');
  await until('every reload is done', isDone);
  await arena.takeReadings();
}
