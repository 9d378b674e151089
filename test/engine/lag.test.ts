import { expect, test } from 'vitest';
import { lagOf } from '../../runtime/engine/membership/lag.js';
import { connection, flow } from '../support/sluice.js';
import { Erp, erpSource, filesAt, invoices, invoiceTable, json, serving } from './support.js';

const HOUR = 3_600_000;
const NONE = { committedAt: Infinity, stagedAt: Infinity };

test.each([
  ['a reader that stopped', undefined, 0, undefined, [50, 49]],
  ['a rare comparison', undefined, 72 * HOUR, undefined, [50, 0]],
  ['a manual flow', 'Manual', 0, undefined, [50, 0]],
  ['a manual flow that cannot deliver', 'Manual', 0, 3, [50, 2]],
  ['a rare poll whose changes have just been read', undefined, 72 * HOUR, 0.5, [50, 0]],
  ['a rare poll that cannot deliver', undefined, 72 * HOUR, 3, [50, 2]],
  ['a scheduled run that takes long', '* * * * *', 72 * HOUR, undefined, [50, 0]],
  ['a schedule that was missed', '* * * * *', 0, undefined, [50, 49]],
  ['a schedule that is not valid', '99 * * * *', 0, undefined, [50, 49]],
])('lag and its overdue part, in hours, of %s', (_, schedule, cycleMs, stagedHoursAgo, expected) => {
  const wholeAt = Date.now() - 50 * HOUR;
  const waiting = stagedHoursAgo ? { committedAt: wholeAt, stagedAt: Date.now() - stagedHoursAgo * HOUR } : NONE;
  const manifest: any = { spec: { schedule, timeZone: 'UTC' } };
  const { lagSeconds, overdueSeconds } = lagOf(manifest, { wholeAt, cycleMs }, waiting, HOUR);
  expect([lagSeconds, overdueSeconds].map((seconds) => Math.round(seconds! / 3600))).toEqual(expected);
});

test('lag grows while a flow is suspended or stalled, status puts those first, and check fails the stalled one', async () => {
  const erp = new Erp(invoiceTable() + invoices(1, 3));
  const other = (name: string, spec: object) => [
    connection(name, { files: { path: `${erp.out}-${name}` } }),
    flow(name, { source: erpSource(), destination: filesAt(name), ...spec }),
  ];
  const shape = (isBroken: boolean) =>
    erp.shape({
      more: [
        ...other('paused', { suspend: isBroken }),
        ...other('typo', { transforms: [{ object: '*', filter: isBroken ? 'row.total >' : 'row.total > 0' }] }),
      ],
    });
  shape(false);
  const pod = await serving(erp);
  /** Whether the destination is known to be complete up to a time after this one. */
  const isPast = async (time: number, name: string) => Date.now() - (await pod.flow(name))!.lagSeconds! * 1000 > time;
  await pod.until({ phase: 'Running' }, 'paused');

  shape(true);
  await pod.until({ phase: 'Suspended' }, 'paused');
  await pod.until({ problem: { reason: 'InvalidExpression', stalled: true } }, 'typo');
  const stoppedAt = Date.now();
  erp.exec(invoices(4, 500));
  await expect.poll(() => isPast(stoppedAt, 'erp')).toBe(true);
  expect([await isPast(stoppedAt, 'paused'), await isPast(stoppedAt, 'typo')]).toEqual([false, false]);
  expect(await pod.metrics()).toContain('sluice_flow_ready{flow="typo",reason="InvalidExpression",publisher="main"} 0');
  const [status, check] = await Promise.all([erp.succeed('-n', 'default', 'status'), json(erp, 'check', 'typo')]);
  expect(status.stdout).toMatch(
    /^FLOW +STATE +REASON +LAG .*\ntypo +Stalled +InvalidExpression .*\npaused +Suspended .*\nerp +Ready /,
  );
  expect(check).toMatchObject({
    ok: false,
    connections: [{}, {}],
    flows: [{ problems: [{ reason: 'InvalidExpression' }] }],
  });

  shape(false);
  for (const name of ['paused', 'typo']) await expect.poll(() => isPast(stoppedAt, name)).toBe(true);
  await erp.expectEqual('invoice', `${erp.out}-paused`);
  await pod.stop();
  expect((await erp.status()).flows.map(({ backlogBytes }) => backlogBytes)).toEqual([undefined, undefined, undefined]);
});
