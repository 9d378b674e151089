import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { mysqlTarget } from '../../../../runtime/connectors/mysql/connection/index.js';
import { openLog } from '../../../../runtime/connectors/mysql/log/session.js';
import type { Json } from '../../../../runtime/model/schema.js';
import type { Batch, Rows } from '../../../../runtime/model/source.js';
import { contextOf, openSource } from '../../../support/context.js';
import { BINLOG, startMariaDb, type TestMariaDatabase, type TestMariaDb } from '../../../support/mariadb.js';
import { parseRecords } from '../../../support/records.js';
import { databaseConnection, flow } from '../../../support/sluice.js';
import { run } from '../../../transform/support.js';
import { TestFeed } from '../../postgres/support.js';

export const INVOICE = 'CREATE TABLE invoice (id int PRIMARY KEY, note text, total int);';

const { SLUICE_TEST_RUNS: factor } = process.env;

/** For fast-check. The seed is fixed, unless `SLUICE_TEST_RUNS` asks for that many times the runs. */
export const runs = (count: number) => (factor ? { numRuns: count * Number(factor) } : { numRuns: count, seed: 1 });

/** The URL of an account with the documented grants and no more. */
export async function readerOf(database: TestMariaDatabase) {
  const user = `${database.name}_reader`;
  await database.query(`
    CREATE USER IF NOT EXISTS ${user} IDENTIFIED BY 'reader';
    GRANT SELECT ON ${database.name}.* TO ${user}; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${user}`);
  return database.url.replace(/\/\/.*@/, `//${user}:reader@`);
}

/** A server that lasts as long as the test file. */
export function useServer(flags: string[] = []) {
  const held = {} as { server: TestMariaDb };
  beforeAll(async () => void (held.server = await startMariaDb([...BINLOG, ...flags])));
  afterAll(() => held.server?.stop());
  return held;
}

export async function ownServer(flags = BINLOG) {
  const server = await startMariaDb(flags);
  onTestFinished(() => server.stop());
  return server;
}

export async function sourceAt(url: string, database: object = {}, transforms: object[] = []) {
  const source = { database: { connectionRef: { name: 'erp' }, tables: [{ name: '*' }], ...database } };
  const erp = flow('erp', { source, transforms, destination: { topic: { name: 'out' } } });
  return openSource(contextOf([...databaseConnection('erp', 'mysql', url), erp]));
}

/** Records as they are published, without their record fields. A delete begins with a minus sign. */
export async function linesOf(all: Rows[]) {
  const lines: string[] = [];
  for (const { table, ...rows } of all) {
    const result = await run(table, rows);
    lines.push(...result.lines, ...result.failedLines.map((line) => `failed ${line}`));
  }
  return lines;
}

export class LogFeed extends TestFeed {
  ledger = new Map<string, Json>();
  /** The tables whose load the engine would not have finished. */
  underWay: string[] = [];

  loading = async () => this.underWay;
  override recall = async () => this.ledger;

  override next() {
    return Object.assign(new LogFeed(), { checkpoint: this.checkpoint, known: this.known, ledger: this.ledger });
  }

  override async stage(batch: Batch) {
    await super.stage(batch);
    this.ledger = new Map([...this.ledger, ...Object.entries(batch.remember ?? {})]);
  }

  get rows() {
    return this.batches.flatMap(({ rows }) => rows ?? []);
  }
}

/** A reader without the engine, which tells what it has handed over since it was last asked. */
export class Reading {
  feed = new LogFeed();
  private reader?: Awaited<ReturnType<Awaited<ReturnType<typeof sourceAt>>['start']>>;

  private constructor(
    readonly database: TestMariaDatabase,
    public url: string,
    private readonly choice: object,
    private readonly transforms: object[],
  ) {
    onTestFinished(() => this.stop());
  }

  static async of(server: TestMariaDb, schema: string, choice: object = {}, transforms: object[] = []) {
    const database = await server.createDatabase(schema);
    const reading = new Reading(database, await readerOf(database), choice, transforms);
    await reading.take();
    return reading;
  }

  source() {
    return sourceAt(this.url, this.choice, this.transforms);
  }

  /** A session of the reader's account, which lasts as long as the test. */
  openLog() {
    const context = contextOf(databaseConnection('erp', 'mysql', this.url));
    const end = new AbortController();
    onTestFinished(() => end.abort());
    return openLog(mysqlTarget(context.connection({ name: 'erp' }, 'mysql'), context), end.signal);
  }

  async start() {
    this.reader ??= await (await this.source()).start(this.feed);
    return this.reader;
  }

  /** The next reader goes on from what this one has stored. */
  async stop() {
    await this.reader?.close();
    this.feed.scope.abort();
    [this.reader, this.feed] = [undefined, this.feed.next()];
  }

  async take(thorough = false) {
    await (await this.start()).catchUp(thorough);
    const { feed } = this;
    const reloads = [...new Set(feed.reloads)].map((line) => line.replace(`${this.database.name}.`, '')).sort();
    const taken = {
      lines: await linesOf(feed.rows),
      formats: [...new Set(feed.rows.map(({ format }) => format))],
      reloads,
    };
    feed.batches = [];
    feed.declarations = feed.declarations.slice(-1).map((declaration) => ({ ...declaration, reloads: [] }));
    return taken;
  }

  /** Runs statements in a session of their own, so that its settings go with it. */
  async write(sql: string, values?: unknown[]) {
    const session = await this.database.connect();
    await session.query(sql, values).finally(() => session.end());
  }

  async after(sql: string) {
    await this.write(sql);
    return this.take(true);
  }

  async loaded(name: string) {
    const table = this.feed.known.find((each) => each.name.endsWith(`.${name}`))!;
    const rows: Rows[] = [];
    for await (const step of (await this.source()).loader!.read(table, { after: null }, this.feed.signal))
      rows.push(step.rows!);
    return linesOf(rows);
  }

  /** The reason why the next reader cannot go on. */
  async expectLost(reason: string, message = /sluice reload erp/) {
    await expect(this.take()).rejects.toMatchObject({ reason, message: expect.stringMatching(message) });
    await this.stop();
  }
}

export const idsOf = (lines: string[]) =>
  lines.map((line) => (line.startsWith('-') ? -1 : 1) * Number(parseRecords(line.replace(/^-/, ''))[0]!.id));
