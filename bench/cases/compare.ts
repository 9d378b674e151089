import assert from 'node:assert/strict';
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { type Data, fill, newDatabase, ORDER_LINES } from '../data.js';
import { costOf, figure, measure, MEMORY, shown, timeRatio, type Trial } from '../figures.js';
import { ROWS } from '../options.js';
import { remove } from '../process.js';
import { load, Publication, tableSource } from '../publisher.js';
import { Files } from '../sinks.js';
import { smallAndLarge } from './size.js';

/** A new flow's first run, and then a run of that flow which must find nothing to publish. */
function runsOf(data: Data) {
  const sink = new Files();
  let publication: Publication | undefined;
  const first: Trial = () => {
    if (publication) remove(publication.state);
    publication = new Publication(data, { sink, flow: { source: tableSource(data, 'Compare') } });
    return publication.during(() => publication!.deliver());
  };
  const unchanged: Trial = () =>
    publication!.during(async () => {
      const sample = await publication!.runOnce();
      assert.ok(!existsSync(join(sink.path, data.table)), 'Unchanged rows were published');
      return sample;
    });
  return { first, unchanged, storeBytes: () => statSync(join(publication!.state, 'store.db')).size };
}

export async function compare(): Promise<void> {
  const data = { database: await newDatabase(ORDER_LINES), table: 'order_line', rows: ROWS };
  await fill(data.database, `CALL add_order_lines(1, ${ROWS})`);
  const runs = runsOf(data);
  const [logged, first, unchanged] = await measure(load(data), runs.first, runs.unchanged);
  timeRatio('Compare, first run', first, ['load with Log', logged]);
  timeRatio('Compare, unchanged rows', unchanged, ['load with Log', logged], { must: 1.5, aim: 1 });
  figure("Compare, the store's file for each row", runs.storeBytes() / ROWS, 'bytes', { must: 100 });
}

export async function compareTenTimes(): Promise<void> {
  const [, large] = await smallAndLarge();
  const runs = runsOf(large);
  const [first, unchanged] = await measure(runs.first, runs.unchanged);
  const name = `Peak memory, Compare of ${shown(large.rows)} rows`;
  figure(`${name}, first run`, first.peakMiB, 'MiB', MEMORY, costOf(first));
  figure(`${name}, unchanged`, unchanged.peakMiB, 'MiB', MEMORY, costOf(unchanged));
}
