import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { openForTest } from '../support/infor.js';
import { messageOf, never, schemaOf } from '../support/messages.js';
import { filesOf, parseRecords } from '../support/records.js';
import { connection, flow, scratchDirectory } from '../support/sluice.js';

test('with escapeFormulas no text of a CSV file is a formula, and all of it reads back as it was', async () => {
  const path = scratchDirectory();
  const files = { connectionRef: { name: 'out' }, format: 'Csv', compression: 'None', escapeFormulas: true };
  const destination = await openForTest([
    connection('out', { files: { path } }),
    flow('first', { source: { topic: { name: 'in' } }, destination: { files } }),
  ]);
  const schema = schemaOf({ id: 'integer', '=note': 'text' });
  const notes = ['=1+1', '+1', '-1', '@a', '\t=1', ' =1', "'=1", "'a", 'a=1'];
  await destination.prepare!(schema, never);
  await destination.send!(
    messageOf(
      schema,
      notes.map((note, id) => ({ id: -id - 1, '=note': note })),
    ),
    never,
  );

  const written = readFileSync(filesOf(path, schema.object)[0]!, 'utf8').trimEnd().split('\n');
  expect(written.map((line) => line.split(',', 2).join())).toEqual([
    `"id","'=note"`,
    ...notes.map((note, id) => `${-id - 1},"${id < 7 ? "'" : ''}${note}"`),
  ]);
  const read = [];
  for await (const lines of destination.readBack!.records(schema, never)) read.push(...parseRecords(lines));
  expect(read.map((record) => record['=note'])).toEqual(notes);
});
