import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { stringify } from 'csv-stringify/sync';
import { connection, flow, publisher } from '../../test/support/sluice.js';
import { sheetOf, workbookOf } from '../../test/support/workbook.js';
import { type Data, fill, newDatabase, ORDER_LINES } from '../data.js';
import { costOf, figure, measure, MEMORY, timeRatio } from '../figures.js';
import { ROWS } from '../options.js';
import { newFolder, remove, type Sample } from '../process.js';
import { load, Project } from '../publisher.js';
import { Files } from '../sinks.js';

const COLUMNS = [
  { name: 'id', type: 'integer' },
  { name: 'company', type: 'integer' },
  { name: 'order_no' },
  { name: 'item' },
  { name: 'description' },
  { name: 'quantity', type: 'decimal', precision: 12, scale: 3 },
  { name: 'unit_price', type: 'decimal', precision: 14, scale: 4 },
  { name: 'currency' },
  { name: 'is_shipped', type: 'boolean' },
  { name: 'due_date', type: 'date' },
  { name: 'changed_at', type: 'instant' },
  { name: 'external_id' },
];
const EXPORTED_AT_ONCE = 10_000;

/** One run of a new flow over the files in `folder`, which must end with this exit code and these rows. */
async function take(folder: string, object: object, code: number, rows: number): Promise<Sample> {
  const sink = new Files();
  const objects = [{ name: 'order_line', pattern: '*', ...object }];
  const project = new Project().write([
    publisher(),
    connection('in', { files: { path: folder } }),
    ...(await sink.open()),
    flow('inbox', {
      source: { files: { connectionRef: { name: 'in' }, objects, settleTime: '0s' } },
      destination: sink.destination,
    }),
  ]);
  const running = project.start('run', '--once');
  const sample = await running.ended(code);
  if (code !== 0 && !running.output.stderr.includes('BadFile')) throw new Error(running.output.stderr);
  await sink.expect(rows);
  await sink.close();
  remove(project.state);
  return sample;
}

/** The order lines from a CSV file with every column declared, beside the same load from PostgreSQL. */
export async function csv(): Promise<void> {
  const data: Data = { database: await newDatabase(ORDER_LINES), table: 'order_line', rows: ROWS };
  await fill(data.database, `CALL add_order_lines(1, ${ROWS})`);
  const folder = newFolder();
  const texts = COLUMNS.map(({ name }) => `${name}::text`).join();
  for (let first = 1; first <= ROWS; first += EXPORTED_AT_ONCE) {
    const rows = await data.database.query(`SELECT ${texts} FROM order_line line WHERE line.id BETWEEN $1 AND $2`, [
      first,
      first + EXPORTED_AT_ONCE - 1,
    ]);
    appendFileSync(join(folder, 'lines.csv'), stringify(rows, { header: first === 1 }));
  }
  const [database, file] = await measure(load(data), () => take(folder, { key: ['id'], columns: COLUMNS }, 0, ROWS));
  timeRatio('Load from CSV', file, ['from PostgreSQL', database], { must: 2.5 });
  figure('Peak memory of that load', file.peakMiB, 'MiB', MEMORY);
  remove(folder);
}

/** Small files that unpack to something no reader should try to hold. */
export async function oversizedFiles(): Promise<void> {
  const many = (text: string) => text.repeat(Math.floor(62e6 / text.length));
  const entities = Array.from({ length: 9 }, (_, at) => `<!ENTITY e${at + 1} "${`&e${at};`.repeat(10)}">`).join('');
  const files: Record<string, () => string | Promise<Buffer>> = {
    'commas.csv': () => many(','),
    'commas-below-header.csv': () => `a,b\n1,2\n${many(',')}`,
    'open-quote.csv': () => `a,b\n1,"€${many('x\n')}${many('x\n')}`,
    'doubled-quotes.csv': () => `a,b\n1,"${many('""')}",3\n`,
    'values.json': () => `[{"a":[${many('{},')}{}]}]`,
    'properties.json': () => `[{${many('"a":1,')}"a":1}]`,
    'children.xml': () => `<rows><row>${many('<a/>')}</row></rows>`,
    'depth.xml': () => many('<a>'),
    'references.xml': () => `<rows><row>${many('&lt;')}</row></rows>`,
    'returns.xml': () => `<rows><row>${many('\r')}</row></rows>`,
    'entities.xml': () => `<!DOCTYPE row [<!ENTITY e0 "text">${entities}]><row>&e9;</row>`,
    'texts.xlsx': () => workbookOf({ Sheet1: sheetOf([['a']]) }, { texts: many('<si><t>ab</t></si>').repeat(2) }),
    'cells.xlsx': () => workbookOf({ Sheet1: `<row>${many('<c/>')}</row>` }),
  };
  const samples: [string, Sample][] = [];
  for (const [name, make] of Object.entries(files)) {
    const [folder, content] = [newFolder(), await make()];
    writeFileSync(join(folder, name), typeof content === 'string' ? gzipSync(content, { level: 1 }) : content);
    samples.push([name, await take(folder, name.endsWith('.xml') ? { rowPath: 'row' } : {}, 1, 0)]);
    console.error(`  ${name}: ${costOf(samples.at(-1)![1])}`);
  }
  const [[name, worst]] = samples.sort(([, a], [, b]) => b.peakMiB - a.peakMiB);
  figure('Peak memory to refuse an oversized file', worst.peakMiB, 'MiB', { must: 512 }, `${name}: ${costOf(worst)}`);
}
