import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { copyToGzip, otherReaders } from '../baselines.js';
import { type Data, fill, lazy, newDatabase, ORDER_LINES } from '../data.js';
import { figure, measure, MEMORY, percentile, shown, timeRatio } from '../figures.js';
import { ROWS } from '../options.js';
import type { Sample } from '../process.js';
import { catchUp, load, Publication } from '../publisher.js';
import { Files, Lake } from '../sinks.js';

const LAKE = { must: 1.5, aim: 1.15 };
const MIN_MESSAGE_SIZE = 5e6;

/** The table that most cases share. Its inserts are the changes, and nothing alters it afterwards. */
export const orderLines = lazy(async () => {
  const data: Data = { database: await newDatabase(ORDER_LINES), table: 'order_line', rows: ROWS };
  const files = new Files();
  const readers = {
    ...(await otherReaders(data)),
    intoFiles: await catchUp(data, { sink: files }),
    intoLake: await catchUp(data, { sink: new Lake() }),
    throughSharedStore: await catchUp(data, { sharedStore: true }),
  };
  await fill(data.database, `CALL add_order_lines(1, ${ROWS})`);
  return { data, files, ...readers };
});

export async function loads(): Promise<void> {
  const { data } = await orderLines();
  const [copy, files, lake] = await measure(copyToGzip(data), load(data), load(data, { sink: new Lake() }));
  timeRatio('Load into files', files, ['COPY | gzip', copy], { must: 0.9, aim: 0.75 });
  timeRatio('Load into the lake', lake, ['files', files], LAKE);
  figure('Peak memory of these loads', Math.max(files.peakMiB, lake.peakMiB), 'MiB', MEMORY);
}

export async function changes(): Promise<void> {
  const set = await orderLines();
  const [floor, library, files, lake] = await measure(set.recvlogical, set.library, set.intoFiles, set.intoLake);
  timeRatio('Changes into files', files, ['pg_recvlogical', floor], { must: 1.25, aim: 0.9 });
  timeRatio('Changes into files', files, ['pg-logical-replication', library], { must: 0.55, aim: 0.4 });
  timeRatio('Changes into the lake', lake, ['files', files], LAKE);
  figure('Peak memory of these changes', Math.max(files.peakMiB, lake.peakMiB), 'MiB', MEMORY);

  const { sizes } = set.files;
  const spread = [0, 0.05, 0.5, 1].map((share) => shown(percentile(sizes, share) / 1e6)).join(' / ');
  const small = sizes.filter((size) => size < MIN_MESSAGE_SIZE).length;
  const detail = `of ${sizes.length}; least / p5 / median / most: ${spread} MB`;
  figure('Messages below minMessageSize', small, '', { must: 1 }, detail);
}

export async function sharedStore(): Promise<void> {
  const { data, intoFiles, throughSharedStore } = await orderLines();
  const [embedded, shared] = await measure(load(data), load(data, { sharedStore: true }));
  timeRatio('Load, shared store', shared, ['embedded', embedded], { must: 1.5 });
  const [embeddedChanges, sharedChanges] = await measure(intoFiles, throughSharedStore);
  timeRatio('Changes, shared store', sharedChanges, ['embedded', embeddedChanges], { must: 1.5 });
}

export async function calculatedField(): Promise<void> {
  const { data } = await orderLines();
  const transforms = [{ object: '*', calculatedFields: { amount: 'row.quantity * row.unit_price' } }];
  const [plain, calculated] = await measure(load(data), load(data, { flow: { transforms } }));
  timeRatio('Load with one calculated field', calculated, ['plain', plain], { must: 2 });
}

export async function verify(): Promise<void> {
  const { data } = await orderLines();
  const sink = new Files();
  const publication = new Publication(data, { sink });
  const findAlteredValue = async (): Promise<Sample> => {
    const running = publication.start('verify', publication.name, '-o', 'json');
    const sample = await running.ended(1);
    const [{ rows, missing, different, leftOver }] = JSON.parse(running.output.stdout).tables;
    assert.deepEqual({ rows, missing, different, leftOver }, { rows: ROWS, missing: 0, different: 1, leftOver: 0 });
    return sample;
  };
  const [loaded, verified] = await publication.during(async () => {
    await publication.deliver();
    const [file] = sink.messages();
    writeFileSync(file, gzipSync(gunzipSync(readFileSync(file)).toString().replace('"EUR"', '"CHF"'), { level: 1 }));
    return measure(load(data), findAlteredValue);
  });
  await publication.drop();
  timeRatio('Verify, finding one altered value', verified, ['load', loaded], { must: 2, aim: 1.5 });
}
