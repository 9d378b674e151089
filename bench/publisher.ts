import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { TestDatabase } from '../test/support/postgres.js';
import { databaseConnection, flow, MAIN, publisher, secret, toYaml } from '../test/support/sluice.js';
import { type Data, otherServer } from './data.js';
import type { Trial } from './figures.js';
import { newFolder, remove, type Running, type Sample, start } from './process.js';
import { Files, type Sink } from './sinks.js';

/** Whatever is left out has its default. */
export interface Setup {
  sink?: Sink;
  publisher?: object;
  flow?: object;
  sharedStore?: boolean;
  capture?: 'Triggers';
}

const PAUSES = new URL('pauses.js', import.meta.url).href;

let flows = 0;

export const newFlowName = (): string => `flow${++flows}`;

export function tableSource({ table }: Pick<Data, 'table'>, capture?: string): object {
  return { database: { connectionRef: { name: 'source' }, capture, tables: [{ name: table }] } };
}

/** Manifests and a state directory for the real `sluice` command. */
export class Project {
  readonly state = newFolder();
  private readonly file = join(newFolder(), 'sluice.yaml');

  write(manifests: object[]): this {
    writeFileSync(this.file, toYaml(manifests));
    return this;
  }

  start(...args: string[]): Running {
    return this.launch([], args);
  }

  runOnce(): Promise<Sample> {
    return this.start('run', '--once').ended();
  }

  async longestPauseMs(): Promise<number> {
    const running = this.launch(['--import', PAUSES], ['run', '--once']);
    await running.ended();
    return Number(/Longest pause: (.*)/.exec(running.output.stderr)![1]);
  }

  private launch(nodeOptions: string[], args: string[]): Running {
    return start(process.execPath, [...nodeOptions, MAIN, ...args, '-f', this.file, '--state', this.state]);
  }

  /** Runs as a pod does, and resolves once every flow has loaded its tables. */
  async serve(): Promise<Running & { url: string }> {
    const running = this.start('run', '--listen', '127.0.0.1:0');
    const [url] = await running.until(() => /http:\/\/127.0.0.1:\d+/.exec(running.output.stderr));
    const isLive = ({ phase, tables }: any) =>
      phase === 'Running' && tables.every(({ phase }: any) => phase === 'Live');
    await running.until(async () => ((await (await fetch(`${url}/status`)).json()) as any).flows?.every(isLive));
    return { ...running, url };
  }
}

/** One flow from a data set to a sink. */
export class Publication extends Project {
  readonly name = newFlowName();
  readonly sink: Sink;
  store?: TestDatabase;

  constructor(
    private readonly data: Data,
    private readonly setup: Setup = {},
  ) {
    super();
    this.sink = setup.sink ?? new Files();
  }

  /** Opens the sink for the length of `work`. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    const { data, setup, sink } = this;
    if (setup.sharedStore) this.store ??= await (await otherServer()).createDatabase();
    const state = this.store && { postgres: { urlSecretRef: { name: 'store', key: 'url' } } };
    this.write([
      publisher({ state, ...setup.publisher }),
      ...(this.store ? [secret('store', { url: this.store.url })] : []),
      ...databaseConnection('source', 'postgres', data.database.url),
      ...(await sink.open()),
      flow(this.name, { source: tableSource(data, setup.capture), destination: sink.destination, ...setup.flow }),
    ]);
    return work().finally(() => sink.close());
  }

  async deliver(rows = this.data.rows): Promise<Sample> {
    const sample = await this.runOnce();
    await this.sink.expect(rows);
    return sample;
  }

  async slot(): Promise<string> {
    const sql = `SELECT slot_name FROM pg_replication_slots WHERE slot_name LIKE 'sluice%\\_' || $1 || '\\_%'`;
    return (await this.data.database.query(sql, [this.name]))[0].slot_name;
  }

  async drop(): Promise<void> {
    await dropSlot(this.data.database, await this.slot());
    remove(this.state);
  }
}

/** A new flow's first run. */
export function load(data: Data, setup?: Setup): Trial {
  return async () => {
    const publication = new Publication(data, setup);
    const sample = await publication.during(() => publication.deliver());
    await publication.drop();
    return sample;
  };
}

/** Starts a flow before the changes are made. Each trial puts its slot and store back, and catches up from there. */
export async function catchUp(data: Data, setup?: Setup): Promise<Trial> {
  const publication = new Publication(data, setup);
  await publication.during(() => publication.runOnce());
  const rewindSlot = await keepSlot(data.database, await publication.slot());
  const rewindStore = await keepStore(publication);
  return async () => {
    await rewindSlot();
    await rewindStore();
    return publication.during(() => publication.deliver());
  };
}

/** Gives a function that puts the slot back where it is now. */
export async function keepSlot(database: TestDatabase, slot: string): Promise<() => Promise<void>> {
  const copy = (from: string, to: string) =>
    database.query('SELECT pg_copy_logical_replication_slot($1, $2)', [from, to]);
  await copy(slot, `kept_${slot}`);
  return async () => {
    await dropSlot(database, slot);
    await copy(`kept_${slot}`, slot);
  };
}

async function dropSlot(database: TestDatabase, slot: string): Promise<void> {
  await database.query(
    'SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots WHERE slot_name = $1',
    [slot],
  );
  await database.query('SELECT pg_drop_replication_slot($1)', [slot]);
}

async function keepStore(publication: Publication): Promise<() => Promise<void>> {
  const { store, state } = publication;
  if (store) {
    const server = await otherServer();
    let copies = 0;
    return async () => {
      publication.store = server.database(`${store.name}_${++copies}`);
      await server.admin.query(`CREATE DATABASE ${publication.store.name} TEMPLATE ${store.name}`);
    };
  }
  const kept = newFolder();
  cpSync(state, kept, { recursive: true });
  return async () => {
    remove(state);
    cpSync(kept, state, { recursive: true });
  };
}
