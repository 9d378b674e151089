import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { usePostgres } from '../connectors/postgres/support.js';
import { filesAt, json } from '../engine/support.js';
import { run } from '../support/programs.js';
import { readRecords, readState } from '../support/records.js';
import { connection, flow, Project, publisher, secret } from '../support/sluice.js';

const server = usePostgres();

/**
 * Each was made by the last commit that wrote its format, with flow `erp` as below. It loaded three invoices and staged an update of the first, which
 * stayed in Error. Then the second was deleted. `shared-store.sql` is the same store, carried over to PostgreSQL.
 */
const archiveOf = (format: number) => fileURLToPath(new URL(`format-${format}.tar.gz`, import.meta.url));

test.each([
  [1, 'embedded'],
  [1, 'shared'],
  [2, 'embedded'],
  [2, 'shared'],
])('a store of format %i, %s, goes on where it stopped, and takes snapshots', async (format, kind) => {
  const project = new Project();
  const inside = (name: string) => join(project.directory, name);
  await run('tar', ['-xzf', archiveOf(format), '-C', project.directory]);
  const store = await server.createDatabase(readFileSync(inside('shared-store.sql'), 'utf8'));
  if (kind === 'shared') rmSync(project.state, { recursive: true });
  project.write([
    publisher({ state: kind === 'shared' ? { postgres: { urlSecretRef: { name: 'store', key: 'url' } } } : {} }),
    secret('store', { url: store.url }),
    // These paths are the same wherever the command runs, so the flow sees no change of source or destination.
    connection('erp', { sqlite: { path: '/proc/self/cwd/erp.db' } }),
    connection('out', { files: { path: '/proc/self/cwd/out' } }),
    flow('erp', {
      source: { database: { connectionRef: { name: 'erp' }, capture: 'Triggers', tables: [{ name: 'invoice' }] } },
      destination: filesAt('out'),
    }),
    flow('notes', {
      source: {
        database: {
          connectionRef: { name: 'erp' },
          capture: 'Compare',
          tables: [{ name: 'note', query: 'SELECT id FROM invoice', key: ['id'] }],
        },
      },
      destination: filesAt('out'),
    }),
  ]);

  await project.runOnce();
  expect(readState(inside('out'), 'invoice')).toEqual([
    { id: '1', note: 'staged' },
    { id: '3', note: 'loaded' },
  ]);
  // From format 2 on, a SQLite source notices that its file is a copy, and loads its two rows again.
  expect(readRecords(inside('out'), 'invoice')).toHaveLength(format === 1 ? 5 : 7);
  expect(readState(inside('out'), 'note')).toEqual([{ id: '1' }, { id: '3' }]);
  expect((await json(project, 'history', 'erp')).map(({ outcome }) => outcome)).toEqual([
    'Complete',
    'Error',
    'Complete',
  ]);
});
