import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { startPostgres, type TestDatabase, type TestPostgres } from '../support/postgres.js';
import { publisher, sluice } from '../support/sluice.js';
import { KUBECONFIG, urlOf } from './support/cluster.js';
import { filledIn, PANELS, startPrometheus } from './support/prometheus.js';
import {
  expectEqual,
  expectReady,
  expose,
  keepWriting,
  lakeFlow,
  postgresConnection,
  slotsOf,
  tableSql,
  urlSecret,
  useWorld,
} from './support/world.js';

// Hooks run last first, so the doors close only after the flows have cleaned up.
afterAll(() => {
  for (const door of [store, ...[...subjects.values()].flatMap(({ source, destination }) => [source, destination])])
    door.close();
});
const world = useWorld('oncall');
const KIND = 'PublicationFlow';

/** A flow with a database, a role and a way to each of its own. */
interface Subject {
  name: string;
  database: TestDatabase;
  source: Door;
  destination: Door;
}
type Door = Awaited<ReturnType<typeof expose>>;

interface Fault {
  spec?: object;
  capture?: string;
  cause: (subject: Subject) => unknown;
  /** Of the flow's Ready condition. */
  reason: string;
  message?: RegExp;
  /** About the flow, its connection or its publisher, which all have its name. Each begins with `Sluice`. */
  alerts: string[];
  mend: (subject: Subject) => unknown;
}

const patch = (name: string, spec: object) => world.namespace.patch(KIND, name, { spec });
const annotate = (name: string, action: string, token: string) => world.namespace.annotate(KIND, name, action, token);
const label = (name: string, use: string | null) =>
  world.namespace.patch('Secret', name, { metadata: { labels: { 'sluice.dev/use': use } } });
const setPod = (name: string, pod: object) => world.namespace.patch('DataPublisher', name, { spec: { pod } });
const cli = (...args: string[]) => sluice(['-n', world.namespace.name, ...args], { env: { KUBECONFIG } });

async function awaitStandbys({ database }: Subject, slots: string) {
  await database.query(`ALTER SYSTEM SET synchronized_standby_slots = '${slots}'`);
  await database.query('SELECT pg_reload_conf()');
}

let copy: TestDatabase;
let store: Door;
const subjects = new Map<string, Subject>();

const FAULTS: Record<string, Fault> = {
  password: {
    cause: ({ database }) =>
      database.query(`
        ALTER ROLE password PASSWORD 'another'; COMMIT;
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'password'`),
    reason: 'AuthenticationFailed',
    alerts: ['FlowStalled', 'FlowNotReady', 'LagHigh'],
    mend: ({ database }) => database.query(`ALTER ROLE password PASSWORD 'throw-away'`),
  },
  unreachable: {
    cause: async ({ name, source }) => {
      source.shut();
      await world.namespace.annotate('IngestionConnection', name, 'check', 'now');
    },
    reason: 'ConnectionLost',
    alerts: ['FlowNotReady', 'LagHigh', 'ConnectionFailing'],
    mend: ({ source }) => source.open(),
  },
  suspended: {
    capture: 'Triggers',
    cause: async ({ name }) => {
      await patch(name, { suspend: true });
      await expectReady(world.namespace, KIND, name, { reason: 'Suspended' });
    },
    reason: 'Suspended',
    alerts: ['LagHigh'],
    mend: ({ name }) => patch(name, { suspend: false }),
  },
  expression: {
    cause: ({ name }) => patch(name, { transforms: [{ object: name, filter: 'row.n >' }] }),
    reason: 'InvalidExpression',
    alerts: ['FlowStalled', 'FlowNotReady', 'LagHigh'],
    mend: ({ name }) => patch(name, { transforms: [] }),
  },
  standby: {
    cause: async (subject) => {
      await subject.database.query(`SELECT pg_create_physical_replication_slot('absent', true)`);
      await awaitStandbys(subject, 'absent');
    },
    reason: 'AwaitingStandby',
    message: /slot absent in synchronized_standby_slots/,
    alerts: ['FlowNotReady', 'LagHigh'],
    mend: (subject) => awaitStandbys(subject, ''),
  },
  slot: {
    cause: ({ database }) =>
      vi.waitFor(
        () =>
          database.query(`
            SELECT pg_terminate_backend(active_pid, 5000), pg_drop_replication_slot(slot_name)
            FROM pg_replication_slots WHERE database = current_database()`),
        60_000,
      ),
    reason: 'SlotLost',
    alerts: ['FlowStalled', 'GapOpen', 'LagHigh'],
    mend: ({ name }) => annotate(name, 'reload', 'now'),
  },
  unlabelled: {
    cause: ({ name }) => label(name, null),
    reason: 'SecretNotFound',
    alerts: ['FlowStalled', 'LagHigh'],
    mend: ({ name }) => label(name, 'true'),
  },
  outage: {
    cause: ({ destination }) => destination.shut(),
    reason: 'ConnectionLost',
    message: /in Error/,
    alerts: ['MessagesInError', 'FlowNotReady', 'LagHigh'],
    mend: ({ destination }) => destination.open(),
  },
  tampered: {
    cause: async ({ name }) => {
      await copy.query(`UPDATE tampered SET note = 'changed by someone else' WHERE id <= 3`);
      await annotate(name, 'verify', 'first');
    },
    reason: 'Differences',
    alerts: ['Differences', 'FlowStalled'],
    mend: ({ name }) => annotate(name, 'verify', 'second:repair'),
  },
  unproven: {
    spec: { verify: {} },
    cause: () => 'time passes',
    reason: 'Running',
    alerts: ['NotVerified'],
    mend: ({ name }) => annotate(name, 'verify', 'now'),
  },
  store: {
    spec: { publisherRef: { name: 'store' } },
    cause: () => store.shut(),
    reason: 'StoreUnavailable',
    message: /shared store/,
    alerts: ['FlowNotReady', 'PublisherDown'],
    mend: () => store.open(),
  },
  memory: {
    spec: { publisherRef: { name: 'memory' } },
    cause: ({ name }) => setPod(name, { env: [{ name: 'NODE_OPTIONS', value: '--max-old-space-size=12' }] }),
    reason: 'PublisherNotReady',
    message: /OutOfMemory: Pod sluice-memory-0 ran out of memory/,
    alerts: ['FlowNotReady', 'PublisherDown'],
    mend: ({ name }) => setPod(name, { env: null }),
  },
};

async function addFlow(name: string, server: TestPostgres, { spec, capture }: Partial<Fault> = {}) {
  const database = await server.createDatabase(
    `${tableSql(name)}; CREATE USER ${name} SUPERUSER PASSWORD 'throw-away'`,
  );
  const [source, destination] = [await expose(server.port), await expose(world.postgres.port)];
  subjects.set(name, { name, database, source, destination });
  await world.namespace.apply(
    urlSecret(name, source.route(database.url).replace('//postgres:', `//${name}:`)),
    urlSecret(`${name}-copy`, destination.route(copy.url)),
    postgresConnection(name),
    postgresConnection(`${name}-copy`),
    lakeFlow(name, {
      source: { database: { connectionRef: { name }, tables: [{ name }], capture } },
      destination: { database: { connectionRef: { name: `${name}-copy` } } },
      verify: { schedule: 'Never' },
      ...spec,
    }),
  );
}

test(
  'each way to break a flow gives its reason and its alerts, and ends with its cause',
  { timeout: 600_000 },
  async () => {
    const { namespace, postgres } = world;
    // The setting holds for a whole server, and exists from version 17.
    const primary = await startPostgres();
    onTestFinished(() => primary.stop());
    const faults = Object.entries(FAULTS).filter(([name]) => name !== 'standby' || primary.version >= 17);
    copy = await postgres.createDatabase();
    store = await expose(postgres.port);
    const small = { transformers: 1, microBatching: { maxDelay: '1s' } };
    await namespace.apply(
      urlSecret('state', store.route((await postgres.createDatabase()).url)),
      publisher(small),
      publisher({ ...small, state: { postgres: { urlSecretRef: { name: 'state', key: 'url' } } } }, { name: 'store' }),
      // As OpenShift assigns them: a user that the image does not know.
      publisher(
        { ...small, pod: { securityContext: { runAsUser: 1_000_680_000, fsGroup: 1_000_680_000 } } },
        { name: 'memory' },
      ),
    );
    await addFlow('bystander', postgres);
    for (const [name, fault] of faults) await addFlow(name, name === 'standby' ? primary : postgres, fault);
    for (const name of subjects.keys()) await expectReady(namespace, KIND, name);

    const { series, discover } = await startPrometheus(namespace);
    const valuesOf = async (query: string) =>
      Object.fromEntries((await series(query)).map(({ metric, value }) => [metric.flow, Number(value[1])]));
    async function look() {
      await discover();
      const firing = (await series('ALERTS{alertstate="firing"}'))
        .map(({ metric }) => metric)
        .filter((labels) => (labels.resource_namespace ?? labels.namespace) === namespace.name);
      const seen = (await namespace.list(KIND)).map(({ metadata: { name }, status }) => {
        const { reason, message } = status.conditions.find(({ type }) => type === 'Ready');
        const own = firing.filter((labels) => [labels.flow, labels.connection, labels.name].includes(name));
        return [name, { reason, message, alerts: own.map(({ alertname }) => alertname.replace('Sluice', '')) }];
      });
      return Object.fromEntries(seen);
    }
    const WELL = { reason: 'Running', alerts: [] };
    const SLOWLY = { interval: 3000, timeout: 180_000 };

    await Promise.all(faults.map(async ([name, { cause }]) => cause(subjects.get(name)!)));
    for (const { name, database } of subjects.values())
      await database.query(`INSERT INTO ${name} (note) SELECT 'while broken' FROM generate_series(1, 50)`);
    const broken = faults.map(([name, { reason, message = /./, alerts }]) => [
      name,
      { reason, message: expect.stringMatching(message), alerts: expect.arrayContaining(alerts) },
    ]);
    await expect.poll(look, SLOWLY).toMatchObject({ ...Object.fromEntries(broken), bystander: WELL });

    // A figure is true or absent.
    const backlogs = () => valuesOf('sluice_source_backlog_bytes{publisher=~"main|store"} > 0');
    await expect.poll(async () => Object.keys(await backlogs())).toContain('suspended');
    for (const name of ['password', 'unreachable', 'store']) await expect.poll(backlogs).not.toHaveProperty(name);
    expect((await fetch(urlOf((await namespace.pods('store'))[0], '/readyz'))).status).toBe(503);
    await expect.poll(() => valuesOf('sluice_delivery_failures_total')).toHaveProperty('outage');
    await expect
      .poll(() => valuesOf(filledIn(PANELS[0].targets![0].expr, namespace.name)))
      .toMatchObject({ slot: 2, store: 1, bystander: 0 });

    const [status, check] = await Promise.all([
      cli('status', '-A'),
      cli('check', 'slot', 'unlabelled', 'store', 'bystander'),
    ]);
    expect(status.stdout).toMatch(
      / slot +Stalled +SlotLost [^]* store +Failing +StoreUnavailable [^]* bystander +Ready /,
    );
    expect(status.stdout.match(/bystander.*: While no publisher runs/g)).toHaveLength(1);
    for (const finding of [
      /flow slot\n +SlotLost/,
      /flow store\n +StoreUnavailable/,
      /ok +flow bystander/,
      /is not labelled/,
    ])
      expect(check).toMatchObject({ code: 1, stdout: expect.stringMatching(finding) });

    await Promise.all(faults.map(async ([name, { mend }]) => mend(subjects.get(name)!)));
    // Each counts once it has been seen well, since `unproven` is soon overdue again.
    const ailing = new Set(subjects.keys());
    const stillAiling = async () => {
      const seen = await look();
      for (const name of ailing)
        if (seen[name].reason === 'Running' && seen[name].alerts.length === 0) ailing.delete(name);
      return [...ailing].map((name) => [name, seen[name]]);
    };
    await expect.poll(stillAiling, SLOWLY).toEqual([]);
    for (const { name, database } of subjects.values()) await expectEqual(copy, database, name);
    expect(await namespace.incarnations()).toEqual([expect.stringMatching(/\/0$/)]);
    // Its server ends with this test.
    if (subjects.has('standby')) await namespace.kubectl('delete', 'publicationflow', 'standby');
  },
);

test('a flow moves to another publisher under writes, with its slot, and with no reload and no gap', async () => {
  const { namespace } = world;
  const { name, database } = subjects.get('bystander')!;
  const [{ slot_name }] = await slotsOf(database);
  await database.query(`INSERT INTO ${name} VALUES (-1, 'a reload would send this again')`);
  const stamps = () => copy.query(`SELECT id, _variation FROM ${name} WHERE note LIKE 'a reload%'`);
  await expect.poll(stamps).toHaveLength(1);
  const stop = keepWriting(database, name, 'id > 0');
  const before = await stamps();

  await patch(name, { publisherRef: { name: 'store' } });
  await expect
    .poll(async () => (await namespace.get(KIND, name)).status)
    .toMatchObject({ publisher: 'store', holder: 'sluice-store-0', phase: 'Running', openGaps: 0 });
  await stop();
  await expectEqual(copy, database, name);
  await expectReady(namespace, KIND, name);
  expect(await stamps()).toEqual(before);
  expect(await slotsOf(database)).toMatchObject([{ slot_name }]);
  expect((await namespace.get('DataPublisher', 'main')).status.orphans).toBeUndefined();
});
