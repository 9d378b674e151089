import { setTimeout as sleep } from 'node:timers/promises';
import type { Fault as ProxyFault, FaultProxy } from '../support/proxy.js';
import type { Arena, StoreKind } from './arena.js';
import type { Pod } from './pod.js';
import type { Random } from './random.js';
import { ROW_VALUE } from './workload.js';

/** Resolves, with the cause removed again, to whether it was seen to strike. */
type Strike = (arena: Arena, random: Random) => Promise<boolean>;

export interface Fault {
  name: string;
  strike: Strike;
  only?: StoreKind;
  /** The destination's faults run beside the others. */
  inLake?: boolean;
}

const UPLOAD = /^POST \S+\/dataobjects/;
/** The reader's confirmation of a position, which only the replication connection carries. */
const CONFIRMATION = /^d.{3}&r/s;
/** A fault that nothing has run into by then is withdrawn, and not counted. */
const CHANCE_MS = 10_000;

async function soon(struck: () => unknown) {
  for (const deadline = performance.now() + CHANCE_MS; !(await struck()); await sleep(20)) {
    if (performance.now() > deadline) return false;
  }
  return true;
}

/** A running pod: mostly the one that reads the flow. */
async function victim({ pods, report, until }: Arena, random: Random) {
  const [any, anyWillDo] = [random.pick(pods), random.oneIn(4)];
  const holder = anyWillDo ? undefined : (await report())?.holder;
  const pod = pods.find(({ name }) => name === holder) ?? any;
  await until('the process listens', () => pod.url);
  return pod;
}

/** Runs a statement in the schema of the shared store. */
async function inStore({ store }: Arena, sql: string) {
  const [found] = await store!.query(`SELECT schemaname FROM pg_tables WHERE tablename = 'members'`);
  return found ? store!.query(`SET LOCAL search_path = ${found.schemaname}; ${sql}`) : [];
}

/** Does at once what the other pod does after 15 s of silence. */
async function expel(arena: Arena, { name }: Pod) {
  if (arena.store) await inStore(arena, `DELETE FROM members WHERE name = '${name}'`);
}

async function awaitTakeOver({ until, report }: Arena, { name }: Pod) {
  await until('the other pod has the flow', async () => ((await report())?.holder ?? name) !== name);
}

const end =
  (signal: 'SIGKILL' | 'SIGTERM', meanwhile?: (arena: Arena, pod: Pod) => Promise<void>): Strike =>
  async (arena, random) => {
    const pod = await victim(arena, random);
    let ended = false;
    void pod.end(signal).then(() => (ended = true));
    await arena.until(`${signal} has ended the process`, () => ended);
    await meanwhile?.(arena, pod);
    pod.start();
    return true;
  };

const freeze =
  (meanwhile: (arena: Arena, pod: Pod) => Promise<void>): Strike =>
  async (arena, random) => {
    const pod = await victim(arena, random);
    pod.signal('SIGSTOP');
    await meanwhile(arena, pod);
    await sleep(random.between(100, 1500));
    pod.signal('SIGCONT');
    return true;
  };

const restart =
  (mode: 'fast' | 'immediate'): Strike =>
  async ({ postgres, until }) => {
    const connected = async () =>
      (await postgres.admin.query(`SELECT FROM pg_stat_activity WHERE application_name = 'sluice'`)).length > 0;
    if (!(await soon(connected))) return false;
    let restarted = false;
    await Promise.all([
      postgres.restart(mode).then(() => (restarted = true)),
      until('PostgreSQL has restarted', () => restarted),
    ]);
    return true;
  };

async function inject(proxy: FaultProxy, fault: ProxyFault, lastsMs = 0) {
  proxy.inject(fault);
  await soon(() => proxy.strikes > 0);
  await sleep(lastsMs);
  proxy.heal();
  return proxy.strikes > 0;
}

type Peer = keyof Arena['proxies'];

const drop =
  (peer: Peer): Strike =>
  ({ proxies }, random) =>
    inject(proxies[peer], { kind: 'refuse' }, random.between(0, 300));

const loseReply =
  (peer: Peer, when: RegExp): Strike =>
  ({ proxies }) =>
    inject(proxies[peer], { kind: 'loseReply', when, times: 1 });

/** The silence ends with a reset, as when a firewall comes back. */
const halfOpen =
  (peer: Peer): Strike =>
  async ({ proxies }, random) => {
    const struck = await inject(proxies[peer], { kind: random.pick(['halfOpen', 'hang']) }, random.between(100, 1000));
    proxies[peer].cut();
    return struck;
  };

/** Nothing ends the silence but the publisher's own deadline. */
const halfOpenForGood =
  (peer: Peer, when: RegExp): Strike =>
  async ({ proxies, until }) => {
    const struck = await inject(proxies[peer], { kind: 'halfOpen', when, times: 1 });
    await until(`the dead connection to the ${peer} is given up`, () => proxies[peer].stranded === 0);
    return struck;
  };

const fillVolume: Strike = async (arena, random) => {
  const pod = await victim(arena, random);
  const from = pod.log.length;
  await pod.limitFiles(random.between(0, 50_000));
  const struck = await soon(() => /SQLITE_IOERR|StoreFull/.test(pod.log.slice(from)));
  await sleep(random.between(0, 500));
  await pod.limitFiles('unlimited');
  return struck;
};

/** A sequence counts the refusals, since it alone is not rolled back with them. */
const fillSharedStore: Strike = async (arena, random) => {
  await inStore(
    arena,
    `CREATE SEQUENCE refusals;
     CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
       $$ BEGIN PERFORM nextval('refusals'); RAISE disk_full USING MESSAGE = '${ROW_VALUE}'; END $$;
     CREATE TRIGGER refuse BEFORE INSERT ON pieces EXECUTE FUNCTION refuse()`,
  );
  const struck = await soon(async () => (await inStore(arena, 'SELECT FROM refusals WHERE is_called')).length > 0);
  await sleep(random.between(0, 500));
  await inStore(arena, 'DROP FUNCTION refuse CASCADE; DROP SEQUENCE refusals');
  return struck;
};

const setClockBack: Strike = async (arena, random) => {
  const pod = await victim(arena, random);
  const done = pod.setClockBack(random.pick([1500, 45_000, 3_600_000, 30 * 86_400_000]));
  return soon(() => pod.log.includes(done));
};

/** The replies quote a row and the token, as a careless server's do. */
const answerWithErrors: Strike = async ({ gateway }, random) => {
  const status = random.pick([400, 403, 429, 500, 502, 503]);
  let refused = 0;
  gateway.script = ({ method, url, headers }) => {
    if (!UPLOAD.test(`${method} ${url}`)) return undefined;
    refused++;
    return {
      status,
      headers: { 'retry-after': '0.2' },
      body: `Cannot take ${ROW_VALUE} from ${headers.authorization}`,
    };
  };
  await soon(() => refused > 0);
  await sleep(random.between(0, 1000));
  gateway.script = undefined;
  return refused > 0;
};

/** The lake itself stops honouring the token of the next upload. */
const expireToken: Strike = async ({ gateway, lake }) => {
  const { pu, or, ci, cs } = lake.ionapi;
  let status: number | undefined;
  gateway.script = async ({ method, url, headers }, forward) => {
    if (!UPLOAD.test(`${method} ${url}`)) return undefined;
    gateway.script = undefined;
    const body = new URLSearchParams({ token: headers.authorization!.split(' ')[1], client_id: ci, client_secret: cs });
    await fetch(pu + or, { method: 'POST', body });
    const answer = await forward();
    status = answer.status;
    return answer;
  };
  await soon(() => status);
  gateway.script = undefined;
  return status === 401;
};

export const FAULTS: Fault[] = [
  { name: 'SIGKILL', strike: end('SIGKILL', expel) },
  { name: 'SIGTERM', strike: end('SIGTERM') },
  { name: 'SIGSTOP', strike: freeze(expel) },
  { name: 'clock set back', strike: setClockBack },
  { name: 'database restart', strike: restart('fast') },
  { name: 'database crash', strike: restart('immediate') },
  { name: 'source connection dropped', strike: drop('source') },
  { name: 'source connection half-open', strike: halfOpen('source') },
  { name: 'state disk full', strike: fillVolume, only: 'embedded' },
  { name: 'state disk full', strike: fillSharedStore, only: 'shared' },
  { name: 'store connection dropped', strike: drop('store'), only: 'shared' },
  { name: 'store connection half-open', strike: halfOpen('store'), only: 'shared' },
  { name: 'store commit unacknowledged', strike: loseReply('store', /^Q.{4}commit/s), only: 'shared' },
  { name: 'lake error', strike: answerWithErrors, inLake: true },
  { name: 'lake connection dropped', strike: drop('lake'), inLake: true },
  { name: 'lake connection half-open', strike: halfOpen('lake'), inLake: true },
  { name: 'lake acknowledgement lost', strike: loseReply('lake', UPLOAD), inLake: true },
  { name: 'token expired', strike: expireToken, inLake: true },
];

/** These last until one of the publisher's deadlines has passed, up to a minute, so a round has only one. */
export const SLOW_FAULTS: Fault[] = [
  { name: 'store connection silent', strike: halfOpenForGood('store', /insert into "pieces"/), only: 'shared' },
  { name: 'SIGSTOP until the lease expires', strike: freeze(awaitTakeOver), only: 'shared' },
  { name: 'SIGKILL until the lease expires', strike: end('SIGKILL', awaitTakeOver), only: 'shared' },
  { name: 'replication connection silent', strike: halfOpenForGood('source', CONFIRMATION) },
  { name: 'lake connection silent', strike: halfOpenForGood('lake', UPLOAD) },
  { name: 'catalog connection silent', strike: halfOpenForGood('source', /pg_current_snapshot/) },
];
