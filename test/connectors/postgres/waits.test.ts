import { expect, onTestFinished, test } from 'vitest';
import { json, serving } from '../../engine/support.js';
import { startPostgres } from '../../support/postgres.js';
import { connection, databaseConnection, flow, Project, publisher } from '../../support/sluice.js';

test.runIf(process.env.SLUICE_TEST_POSTGRES_BIN)(
  'status and check name a standby that the server waits for, and why it invalidated a slot',
  async ({ skip }) => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    skip(postgres.version < 18);
    const erp = await postgres.createDatabase('CREATE TABLE invoice (id int PRIMARY KEY)');
    const set = async (setting: string) => {
      await erp.query(`ALTER SYSTEM SET ${setting}`);
      await erp.query('SELECT pg_reload_conf()');
    };
    const project = new Project([
      publisher({ transformers: 1, microBatching: { enabled: false } }),
      ...databaseConnection('erp', 'postgres', erp.url),
      connection('out', { files: { path: 'out' } }),
      flow('erp', {
        source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'invoice' }] } },
        destination: { files: { connectionRef: { name: 'out' } } },
      }),
    ]);
    const pod = await serving(project);
    await pod.until({ phase: 'Running' });

    await erp.query(`SELECT pg_create_physical_replication_slot('standby1', true)`);
    await set(`synchronized_standby_slots = 'Standby1'`);
    await erp.query('INSERT INTO invoice VALUES (1)');
    const waiting = { reason: 'AwaitingStandby', message: expect.stringContaining('standby1') };
    await pod.until({ problem: waiting });
    expect(await json(project, 'check')).toMatchObject({ ok: false, flows: [{ problems: [waiting] }] });
    await set(`synchronized_standby_slots = ''`);
    await pod.until({ tables: [{ deliveredRecords: 1 }] });

    await project.succeed('suspend', 'erp');
    await set(`idle_replication_slot_timeout = '1s'`);
    const invalidation = async () => {
      await erp.query('CHECKPOINT');
      return erp.query(`SELECT invalidation_reason FROM pg_replication_slots WHERE slot_type = 'logical'`);
    };
    await expect.poll(invalidation, { interval: 500 }).toEqual([{ invalidation_reason: 'idle_timeout' }]);
    await project.succeed('resume', 'erp');
    const invalidated = {
      reason: 'SlotInvalidated',
      message: expect.stringContaining('idle_replication_slot_timeout'),
    };
    await pod.until({ problem: invalidated });
    await pod.stop();
    const warnings = expect.arrayContaining([expect.stringContaining('not read for 1s')]);
    expect(await json(project, 'check')).toMatchObject({ ok: false, flows: [{ problems: [invalidated], warnings }] });
  },
);
