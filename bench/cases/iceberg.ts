import assert from 'node:assert/strict';
import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Destination } from '../../runtime/model/destination.js';
import type { ObjectSchema } from '../../runtime/model/schema.js';
import { described } from '../../test/connectors/places.js';
import { fieldsOf, filesIn, hinted } from '../../test/support/iceberg.js';
import { messageOf, never, schemaOf } from '../../test/support/messages.js';
import { connection, flow, publisher } from '../../test/support/sluice.js';
import { duck } from '../../test/support/traces.js';
import type { Data } from '../data.js';
import { costOf, figure, measure, percentile, shown, timeRatio } from '../figures.js';
import { ROWS } from '../options.js';
import { newFolder, remove } from '../process.js';
import { load, Project, Publication } from '../publisher.js';
import type { Sink } from '../sinks.js';
import { orderLines } from './order-lines.js';
import { smallAndLarge } from './size.js';

const MEMORY = { must: 512, aim: 341 };
const WIDE_COLUMNS = 4000;
const SMALL_COMMITS = ROWS / 1000;
const TEND_MS = 30_000;

const connectionRef = { name: 'sink' };

class Parquet implements Sink {
  readonly destination: object = { files: { connectionRef, format: 'Parquet' } };
  readonly path = newFolder();

  async open() {
    return [connection('sink', { files: { path: this.path } })];
  }

  async expect(rows: number) {
    const [found] = await duck(
      `SELECT count(DISTINCT id)::int AS ids, count(*)::int AS rows FROM ${await this.rows()}`,
    );
    assert.deepEqual(found, { ids: rows, rows });
  }

  async close() {
    remove(this.path);
  }

  protected async rows() {
    return `'${this.path}/[a-z]*/*/*.parquet'`;
  }
}

class Iceberg extends Parquet {
  override readonly destination = { iceberg: { connectionRef } };

  constructor(private readonly object = 'order_line') {
    super();
  }

  metadata = () => hinted(join(this.path, this.object))!;

  /** The destination in this process, so that a commit can be timed without the capture before it. */
  async direct() {
    const destination = (await described(await this.open(), this.destination).open()) as Required<Destination>;
    const types: Record<string, object> = {
      quantity: { type: 'decimal', precision: 12, scale: 3 },
      unit_price: { type: 'decimal', precision: 14, scale: 4 },
    };
    const kinds: Record<string, string> = {
      long: 'integer',
      int: 'integer',
      boolean: 'boolean',
      date: 'date',
      timestamptz: 'instant',
    };
    const own = fieldsOf(this.metadata()).filter(({ name }) => !name.startsWith('_'));
    const columns = Object.fromEntries(own.map(({ name, type }) => [name, types[name] ?? kinds[type] ?? 'text']));
    return { destination, schema: schemaOf(columns as never, { object: this.object }) };
  }

  /** As a table in DuckDB, with the deletes applied. */
  override async rows() {
    const { destination, schema } = await this.direct();
    const rows = await destination.currentRows(schema, newFolder(), never).finally(() => destination.close());
    return `(${rows!.select})`;
  }
}

export async function loads(): Promise<void> {
  const { data } = await orderLines();
  const [ndjson, parquet, iceberg] = await measure(
    load(data),
    load(data, { sink: new Parquet() }),
    load(data, { sink: new Iceberg() }),
  );
  timeRatio('Load into Parquet', parquet, ['NDJSON', ndjson], { must: 1.75, aim: 1.17 });
  timeRatio('Load into Iceberg', iceberg, ['NDJSON', ndjson], { must: 2, aim: 1.33 });
}

let variation = 8e15;

/** Times one commit that replaces rows from all over the table. */
async function scattered(
  destination: Required<Destination>,
  schema: ObjectSchema,
  rows: number,
  count: number,
): Promise<number> {
  const changes = Array.from({ length: count }, () => {
    const id = 1 + Math.floor(Math.random() * rows);
    const line = {
      id,
      company: 100,
      order_no: `SO${id}`,
      item: `ITEM-${id % 50_000}`,
      description: `Control unit, lot ${id}`,
    };
    const rest = { quantity: 1.5, unit_price: 12.25, currency: 'EUR', is_shipped: true, due_date: '2026-03-01' };
    return {
      ...line,
      ...rest,
      changed_at: '2026-03-01T10:00:00Z',
      external_id: crypto.randomUUID(),
      _variation: ++variation,
    };
  });
  const [message, start] = [messageOf(schema, changes), performance.now()];
  await destination.send(message, never);
  return performance.now() - start;
}

async function loaded<T>(data: Data, work: (sink: Iceberg) => Promise<T>) {
  const sink = new Iceberg(data.table);
  const publication = new Publication(data, { sink });
  const outcome = await publication.during(async () => ({
    sample: await publication.deliver(),
    result: await work(sink),
  }));
  await publication.drop();
  return outcome;
}

export async function tenTimes(): Promise<void> {
  const commitsInto = (data: Data) =>
    loaded(data, async (sink) => {
      const { destination, schema } = await sink.direct();
      const times = [];
      for (let commit = 0; commit <= 20; commit++) times.push(await scattered(destination, schema, data.rows, 1000));
      await destination.close();
      await sink.expect(data.rows);
      return { first: times[0], later: percentile(times.slice(1), 0.5) };
    });
  const [small, large] = await smallAndLarge();
  const [once, tenfold] = [(await commitsInto(small)).result, await commitsInto(large)];
  const { first, later } = tenfold.result;
  const detail = `${shown(later, 'ms')} and ${shown(once.later, 'ms')}; the first after a start: ${shown(first, 'ms')} and ${shown(once.first, 'ms')}`;
  figure(
    `Commit of 1,000 changes into ${shown(large.rows)} rows, beside ${shown(ROWS)}`,
    later / once.later,
    '×',
    { must: 3, aim: 2 },
    detail,
  );
  figure(
    `Peak memory, load of ${shown(large.rows)} rows into Iceberg`,
    tenfold.sample.peakMiB,
    'MiB',
    MEMORY,
    costOf(tenfold.sample),
  );
}

export async function wide(): Promise<void> {
  const [inbox, rows] = [newFolder(), ROWS / 400];
  const kinds = [
    { type: 'integer', value: (n: number) => n % 100_000 },
    { type: 'decimal', precision: 12, scale: 2, value: (n: number) => (n % 1_000_000) / 100 },
    { type: 'text', value: (n: number) => `CODE-${n % 5000}` },
    { type: 'date', value: (n: number) => `2026-0${1 + (n % 9)}-1${n % 10}` },
  ];
  const columns = Array.from({ length: WIDE_COLUMNS }, (_, at) => ({
    name: at === 0 ? 'id' : `field_${at}`,
    ...kinds[at % kinds.length],
  }));
  function* lines() {
    yield `${columns.map(({ name }) => name).join()}\n`;
    for (let id = 1; id <= rows; id++) yield `${columns.map(({ value }, at) => value(id * (1 + 7919 * at))).join()}\n`;
  }
  await pipeline(lines, createWriteStream(join(inbox, 'wide.csv')));
  const objects = [
    { name: 'wide', pattern: '*.csv', key: ['id'], columns: columns.map(({ value: _, ...column }) => column) },
  ];
  for (const sink of [new Parquet(), new Iceberg('wide')]) {
    const [sample] = await measure(async () => {
      const source = { files: { connectionRef: { name: 'inbox' }, objects, settleTime: '0s' } };
      const manifests = [publisher(), connection('inbox', { files: { path: inbox } }), ...(await sink.open())];
      const run = await new Project()
        .write([...manifests, flow('wide', { source, destination: sink.destination })])
        .runOnce();
      await sink.expect(rows).finally(() => sink.close());
      return run;
    });
    const name = `Peak memory, ${shown(rows)} rows of ${shown(WIDE_COLUMNS)} columns into ${sink.constructor.name}`;
    figure(name, sample.peakMiB, 'MiB', MEMORY, costOf(sample));
  }
}

export async function smallCommits(): Promise<void> {
  const { data } = await orderLines();
  await loaded(data, async (sink) => {
    const scanOf = (rows: string) => async () => {
      const start = performance.now();
      await duck(`SELECT max(COLUMNS(*)) FROM ${rows}`);
      return { seconds: (performance.now() - start) / 1000 };
    };
    // The files of the first snapshot stay, so both scans can take turns afterwards.
    const fresh = scanOf(await sink.rows());
    const { destination, schema } = await sink.direct();
    const times = [];
    for (let commit = 0, tendedAt = performance.now(); commit < SMALL_COMMITS; commit++) {
      times.push(await scattered(destination, schema, data.rows, 50));
      if (performance.now() - tendedAt < TEND_MS) continue;
      await destination.tend(schema, never);
      tendedAt = performance.now();
    }
    await destination.close();
    await sink.expect(data.rows);
    const files = await filesIn(sink.metadata());
    const after = `after ${shown(SMALL_COMMITS)} commits of 50 changes`;
    const [first, last] = [times.slice(0, 50), times.slice(-50)].map((some) => shown(percentile(some, 0.5), 'ms'));
    figure(
      `Data files ${after}`,
      files.data.length,
      '',
      { must: 20 },
      `a commit took ${first} at first, and ${last} at last`,
    );
    figure(`Delete files ${after}`, files.deletes.length, '', { must: 20 });
    const [before, worn] = await measure(fresh, scanOf(await sink.rows()));
    figure(
      `Scan ${after}`,
      worn.seconds / before.seconds,
      '×',
      { must: 1.5 },
      `${shown(worn.seconds, 's')}; fresh load: ${shown(before.seconds, 's')}`,
    );
  });
}
