import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { currentState, readRecords } from '../support/records.js';
import { connection, flow, Project, publisher, scratchDirectory } from '../support/sluice.js';

/** Runs a flow that has one object for each file, and declares nothing about it. */
async function take(files: Record<string, string>, transforms: object[] = []) {
  const [folder, out] = [scratchDirectory(), scratchDirectory()];
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, `${name}.csv`), text);
  const objects = Object.keys(files).map((name) => ({ name, pattern: `${name}.csv` }));
  const project = new Project([
    publisher({ transformers: 1 }),
    connection('in', { files: { path: folder } }),
    connection('out', { files: { path: out } }),
    flow('inbox', {
      source: { files: { connectionRef: { name: 'in' }, objects, settleTime: '0s' } },
      transforms,
      destination: { files: { connectionRef: { name: 'out' } } },
    }),
  ]);
  const { code } = await project.sluice('run', '--once');
  const { tables } = (await project.status()).flows[0];
  const rowsOf = (name: string) => currentState(readRecords(out, name), ['_variation']);
  return {
    code,
    problems: tables.flatMap(({ problem }) => problem?.message ?? []),
    rows: Object.fromEntries(objects.map(({ name }) => [name, rowsOf(name)])),
  };
}

test('an uneven row makes a file bad, and does not have it read with another delimiter', async () => {
  const { code, problems, rows } = await take({
    commas: 'id;name;total\n1;Acme;12,50\n2;A;B;13,00\n3;Bolt;7,10\n',
    note: 'id,note\n1,a\n2,b,c\n3,d;e\n',
    points: 'id;name;total\n1;Acme;12.50\n2;A;B;13.00\n',
    single: 'name\nAcme\nBolt\nSmith, John\n',
    titled: 'Invoices\n\nid\tname\n1\tAcme\n2\n3\tBolt\n',
  });
  expect(rows).toEqual({ commas: [], note: [], points: [], single: [], titled: [] });
  expect(problems).toEqual([
    expect.stringContaining('commas.csv, line 3: the row has 4 values'),
    expect.stringContaining('note.csv, line 3: the row has 3 values'),
    expect.stringContaining('points.csv, line 3: the row has 4 values'),
    expect.stringContaining('single.csv, line 4: this may be the header'),
    expect.stringContaining('titled.csv, line 5: the row has 1 values'),
  ]);
  expect(code).toBe(1);
});

test('a header that may as well be a row or a title makes a file bad', async () => {
  const files = {
    amounts: 'amount\n1,5\n2,5\n3,5\n',
    labels: ',name\nx,a\ny,b\n',
    people: 'name\nAcme\nSmith, J\nDoe, A\n',
    title: 'Invoices, March 2026\nid,name\n1,a\n2,b\n',
    unnamed: 'id,\n1,a\n2,b\n',
  };
  const { problems, rows } = await take(files);
  expect(Object.values(rows).flat()).toEqual([]);
  expect(problems).toEqual(Object.keys(files).map((name) => expect.stringMatching(`${name}.csv, line .: this may be`)));
});

test('no row is taken for the header, and no title for a row', async () => {
  const { code, rows } = await take({
    empty: 'Invoices\n\nid;total\n',
    lists: 'tags\na\nb;c\nd\ne;f\ng\n',
    sep: 'sep=;\nid;total\n1;12,50\n',
    titles: 'Acme, Inc.\nMarch 1, 2026\nid;total\n1;12,50\n',
    trailing: 'id;total;\n1;12,50\n',
    years: 'name,2026\nAcme,1\n',
  });
  expect(rows).toEqual({
    empty: [],
    lists: ['a', 'b;c', 'd', 'e;f', 'g'].map((tags) => ({ tags })),
    sep: [{ id: '1', total: '12,50' }],
    titles: [{ id: '1', total: '12,50' }],
    trailing: [{ id: '1', total: '12,50' }],
    years: [{ name: 'Acme', 2026: '1' }],
  });
  expect(code).toBe(0);
});

test('a column is excluded however the file spells it', async () => {
  const text = 'id,Card Number\n1,4111\n';
  const { code, rows } = await take({ invoice: text, refund: text }, [
    { object: 'inv*', excludeColumns: ['card_number'] },
    { object: 'refund', excludeColumns: ['card_number'] },
  ]);
  expect(rows).toEqual({ invoice: [{ id: '1' }], refund: [{ id: '1' }] });
  expect(code).toBe(0);
});
