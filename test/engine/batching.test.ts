import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connection, flow } from '../support/sluice.js';
import { Erp, erpSource, filesAt, inStore, invoices, invoiceTable, json, serving } from './support.js';

const SLOW = { microBatching: { maxDelay: '1h', minMessageSize: '100k' } };
const sealedBy = (reason: string) => `sluice_message_size_bytes_count{flow="erp",sealed_by="${reason}"}`;

test('a load goes out at once, and changes wait for minMessageSize or maxDelay', async () => {
  const erp = new Erp(undefined, { publisher: SLOW });
  const running = await serving(erp);
  await erp.expectEqual();
  await running.until({ phase: 'Running' });

  erp.exec(invoices(11, 12));
  await expect.poll(() => running.metric('sluice_records_total{flow="erp",stage="staged"}')).toBe(12);
  expect(erp.records()).toHaveLength(10);
  erp.exec(invoices(13, 900));
  await erp.expectEqual();
  await expect.poll(() => running.metric(sealedBy('Size'))).toBe(1);

  erp.exec(invoices(901, 901));
  erp.shape({ publisher: SLOW, flow: { microBatching: { maxDelay: '1s' } } });
  await erp.expectEqual();
  await expect.poll(() => running.metric(sealedBy('Delay'))).toBe(1);
  expect(inStore(erp, 'select count(*) from pieces')).toBe(0);
  expect((await running.stop()).code).toBe(0);
});

test('an open batch survives a kill with its deadline', async () => {
  const erp = new Erp(undefined, { publisher: SLOW });
  const first = await serving(erp);
  await first.until({ phase: 'Running' });
  erp.exec('DELETE FROM invoice WHERE id = 3');
  await expect.poll(async () => (await first.flow())?.outbox.bytes).toBeGreaterThan(0);
  await first.stop('SIGKILL');

  expect(inStore(erp, 'update messages set openedAt = openedAt - 3600000')).toBe(1);
  const second = await serving(erp);
  await erp.expectEqual();
  await expect.poll(() => second.metric(sealedBy('Delay'))).toBe(1);
});

test('a dead destination fills only its own outbox, says so, and loses nothing', async () => {
  const erp = new Erp();
  const shape = {
    publisher: { state: { size: '1M' }, periodicReset: '2s', microBatching: { maxDelay: '100ms' } },
    more: [
      connection('other', { files: { path: join(erp.directory, 'other') } }),
      flow('other', { source: erpSource(), destination: filesAt('other') }),
    ],
  };
  erp.shape(shape);
  writeFileSync(erp.out, 'a file where the directory should be');
  const running = await serving(erp);
  await running.until({ phase: 'Running' }, 'other');
  await expect.poll(() => running.metric('sluice_records_total{flow="erp",stage="staged"}')).toBe(10);
  erp.exec(invoices(11, 20_000));

  await running.until({ outbox: { full: true } });
  await erp.expectEqual('invoice', join(erp.directory, 'other'));
  expect((await running.flow())!.problem).toBeDefined();
  expect(await running.metric('sluice_records_total{flow="erp",stage="staged"}')).toBeLessThan(20_000);

  rmSync(erp.out);
  await erp.expectEqual();
  await running.until({ phase: 'Running', outbox: { full: false, bytes: 0 } });
  expect((await running.flow())!.problem).toBeUndefined();
});

test('a message in Error fails --once, can be read, and leaves a gap only when discarded', async () => {
  const erp = new Erp();
  await erp.runOnce();
  const marker = join(erp.out, '.sluice');
  const [delivered] = erp.files();
  const before = readFileSync(delivered);
  rmSync(marker, { recursive: true });
  writeFileSync(marker, '');
  erp.exec("UPDATE invoice SET note = 'changed' WHERE id = 1");
  expect((await erp.sluice('run', '--once')).code).toBe(1);

  const [error] = await json(erp, 'errors', 'erp');
  expect(error).toMatchObject({ records: 1, table: 'invoice' });
  expect((await erp.succeed('errors', 'erp', '--payload', error.id)).stdout).toContain('"note":"changed"');
  await erp.succeed('errors', 'erp', '--discard', error.id);
  rmSync(marker);
  const { code, stderr } = await erp.sluice('run', '--once');
  expect(code).toBe(1);
  expect(stderr).toContain('sluice reload erp');

  await erp.succeed('reload', 'erp');
  await erp.runOnce();
  await erp.expectEqual();
  expect(readFileSync(delivered)).toEqual(before);
});

test('a second writer of an object from another origin is stalled alone', async () => {
  const erp = new Erp(invoiceTable() + invoiceTable('quote') + invoices(1, 3) + invoices(7, 9, 'quote'), {
    flow: { source: erpSource('invoice') },
  });
  await erp.runOnce();
  const tables = [{ name: 'quote', objectName: 'invoice' }];
  const intruder = flow('intruder', {
    source: { database: { ...erpSource().database, tables } },
    destination: filesAt('out'),
  });
  erp.shape({ flow: { source: erpSource('invoice') }, more: [intruder] });
  expect((await erp.sluice('run', '--once')).code).toBe(1);
  const { flows } = await erp.status();
  expect(flows.map(({ problem }) => problem?.reason)).toEqual([undefined, 'ObjectConflict']);
  await erp.expectEqual();
});

test('one directory takes one publisher, and a store from a newer release is refused', async () => {
  const erp = new Erp();
  const running = await serving(erp);
  expect(await erp.sluice('run', '--once')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Another publisher'),
  });
  await running.stop();
  inStore(erp, 'update store set version = version + 1');
  expect(await erp.sluice('run', '--once')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Upgrade Sluice'),
  });
});
