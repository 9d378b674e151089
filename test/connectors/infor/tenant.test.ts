import { Readable } from 'node:stream';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { check } from '../../../runtime/connectors/infor/check.js';
import { parseIonApi } from '../../../runtime/connectors/infor/client/ionapi.js';
import { Tenant } from '../../../runtime/connectors/infor/client/tenant.js';
import { shareAllowances } from '../../../runtime/engine/membership/allowances.js';
import { Allowance, fellowship } from '../../../runtime/model/allowance.js';
import { traitsOf } from '../../../runtime/model/plan.js';
import { openStore } from '../../../runtime/store/open.js';
import { DAY } from '../../engine/verify/support.js';
import { contextOf, planFrom } from '../../support/context.js';
import { inforConnection, inforFlow, lakeForTest, openForTest } from '../../support/infor.js';
import { deliver, Digits, messageOf, never, schemaOf } from '../../support/messages.js';
import { publisher, scratchDirectory } from '../../support/sluice.js';
import { log } from './source/support.js';

const TOKEN = /POST .*token/;
const invoice = schemaOf({ id: 'integer' });

function tenantOf(manifests: object[]) {
  const context = contextOf(manifests);
  return new Tenant(context.connection({ name: 'lake' }, 'infor').infor!, context);
}

/** Stops both clocks, and returns what moves them. */
function movedClock() {
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  return (ms: number) => void vi.advanceTimersByTime(ms);
}

function withPods(pods: number) {
  fellowship.pods = pods;
  onTestFinished(() => void (fellowship.pods = 1));
}

describe('the allowance', () => {
  test('holds for two pods together, however eager both are, and outlasts a restart', async () => {
    const store = await openStore(planFrom([]), scratchDirectory());
    onTestFinished(() => store.close());
    const move = movedClock();
    const pods = [new Allowance(), new Allowance()];
    const share = (allowance: Allowance) => shareAllowances(store, new Map([['T', allowance]]));
    let calls = 0;
    for (let time = 0; time < DAY; time += DAY / 100) {
      move(DAY / 100);
      for (const pod of pods) {
        await share(pod);
        for (; pod.waitMs === 0; calls++) pod.count('retrieval', 25_000);
        await share(pod);
      }
    }
    expect(calls).toBeLessThanOrEqual(25_000);
    expect(calls).toBeGreaterThan(20_000);
    const restarted = new Allowance();
    await share(restarted);
    expect(restarted.waitMs).toBeGreaterThan(0);
  });

  test('is spent for a shorter time once dailyCalls is raised', async () => {
    const store = await openStore(planFrom([]), scratchDirectory());
    onTestFinished(() => store.close());
    const allowance = new Allowance();
    const share = () => shareAllowances(store, new Map([['T', allowance]]));
    allowance.allow(100, () => ({}));
    for (let call = 0; call < 1000; call++) allowance.count('retrieval', 100);
    await share();
    expect(allowance.waitMs).toBeGreaterThan(10 * DAY);
    allowance.allow(25_000, () => ({}));
    expect(allowance.waitMs).toBe(0);
    await share();
    expect(allowance.waitMs).toBe(0);
    expect(allowance.debtMs).toBeGreaterThan(DAY / 25);
  });

  test("each of 1,000 pods makes three of a minute's 3,000 calls, whatever the service", async () => {
    const { lake, gateway } = await lakeForTest();
    const file = gateway.route(JSON.stringify({ ...lake.ionapi, sluice_streaming_delay_ms: undefined }));
    gateway.script = ({ url }) => (url.includes('token') ? undefined : { status: 200, body: '{"numFound":0}' });
    const tenant = tenantOf(inforConnection('lake', file, { tenantId: 'PEAK' }));
    const move = movedClock();
    withPods(1000);
    for (const service of [tenant.catalog(), tenant.compass(), tenant.retrieval()]) await service.check(never);
    gateway.seen.length = 0;
    await expect(tenant.compass().check(AbortSignal.timeout(200))).rejects.toThrow();
    expect(gateway.seen).toEqual([]);
    move(60_000);
    await tenant.compass().check(never);
    expect(gateway.seen).toHaveLength(1);
  });

  test('holds up a reading that nobody asked for, and no other call', async () => {
    const { lake, gateway, open } = await lakeForTest();
    const destination = await open();
    const allowance = Allowance.of(lake.ionapi.ti);
    allowance.debtMs = DAY;
    onTestFinished(() => void (allowance.debtMs = 0));
    const abort = new AbortController();
    const routine = Readable.from(destination.readBack!.routine!().records(invoice, abort.signal)).toArray();
    await deliver(destination, invoice, [{ id: 1 }]);
    expect(await Readable.from(destination.readBack!.records(invoice, never)).toArray()).toHaveLength(1);
    abort.abort();
    await expect(routine).rejects.toHaveProperty('name', 'AbortError');
    expect(gateway.requests(/GET .*dataobjects\?/)).toHaveLength(1);
  });

  test("each of 100 pods makes two of a minute's 200 uploads", async () => {
    const { lake, open } = await lakeForTest();
    const destination = await open();
    withPods(100);
    for (const id of [1, 2]) await deliver(destination, invoice, [{ id }]);
    await expect(destination.send(messageOf(invoice, [{ id: 3 }]), AbortSignal.timeout(200))).rejects.toThrow();
    expect(await lake.objects('invoice')).toHaveLength(2);
  });
});

describe('sign-ins', () => {
  test.each([
    ['the credentials', /token/, 400],
    ['the token endpoint', /token/, 404],
    ['every new token', /ping/, 401],
  ])('stay under a third of 100 a day in one of three pods if the tenant refuses %s', async (_, path, status) => {
    const { gateway, manifests } = await lakeForTest();
    gateway.script = ({ url }) => (path.test(url) ? { status } : undefined);
    const catalog = tenantOf(manifests()).catalog();
    const move = movedClock();
    withPods(3);
    for (let time = 0; time < DAY; time += DAY / 144) {
      await expect(catalog.check(never)).rejects.toThrow();
      move(DAY / 144);
    }
    expect(gateway.requests(TOKEN).length).toBeLessThan(34);
    expect(gateway.requests(TOKEN).length).toBeGreaterThan(10);
  });

  test('begin again at once for a check that was asked for', async () => {
    const { gateway, manifests } = await lakeForTest();
    const context = contextOf(manifests());
    const problems = async (isRoutine: boolean) =>
      (
        await check(context.connection({ name: 'lake' }), context, never, { flows: [], isRead: false, isRoutine })
      ).flatMap(({ problem }) => problem?.message ?? []);
    movedClock();
    gateway.script = () => ({ status: 400, body: '{"error":"invalid_grant","error_description":"invalid_scope"}' });
    expect((await problems(false))[0]).toMatch(/invalid_scope.*Allow the client the scopes/);
    gateway.script = undefined;
    expect(await problems(true)).toHaveLength(2);
    expect(await problems(false)).toEqual([]);
  });

  test('use the grant that the file names', () => {
    const file = { ti: 'T', ci: 'id', cs: 'hush', iu: 'https://gw.test', pu: 'https://sso.test', ot: 'token' };
    const accountOf = (more: object) => parseIonApi(JSON.stringify({ ...file, ...more }), 'It').serviceAccount;
    expect(accountOf({ gt: 'Client_Credentials', saak: 'a', sask: 'b' })).toBeUndefined();
    expect(accountOf({ gt: 'password', saak: 'a', sask: 'b' })).toEqual({ username: 'a', password: 'b' });
    expect(() => accountOf({ gt: 'password' })).toThrow(/has no "saak" and "sask"/);
  });
});

describe('Compass', () => {
  test('has its result checked against rowCount, in pages that it does not find too large', async () => {
    const { lake, gateway, manifests } = await lakeForTest();
    await lake.register(log);
    await lake.upload(
      'log',
      Array.from({ length: 9 }, (_, id) => ({ id })),
    );
    const compass = tenantOf(manifests()).compass();
    const job = await compass.run('SELECT id FROM log', never);
    const rows = async (rowCount = job.rowCount) =>
      (await Readable.from(compass.rows({ ...job, rowCount }, 0, never)).toArray()).flat();
    const refusePagesAbove = (most: number) => {
      gateway.script = ({ url }) =>
        Number(/limit=(\d+)/.exec(url)?.[1]) > most ? { status: 400, body: '[{"messageCode":"760"}]' } : undefined;
    };
    for (const rowCount of [8, 10]) await expect(rows(rowCount)).rejects.toHaveProperty('reason', 'ResultIncomplete');
    refusePagesAbove(4);
    expect(await rows()).toHaveLength(9);
    refusePagesAbove(0);
    await expect(rows()).rejects.toHaveProperty('reason', 'RowTooLarge');

    gateway.script = ({ url }) => {
      if (url.includes('/status/')) return { status: 201, body: '{"status":"FAILED"}' };
      return url.includes('/result/') ? { status: 200, body: '[{"localizedMessage":"Zu viele Spalten"}]' } : undefined;
    };
    await expect(compass.run('SELECT id FROM log', never)).rejects.toThrow('Compass: Zu viele Spalten');
  });

  test("in a tenant is said to need clearing once an object's properties have changed", async () => {
    const { lake, gateway } = await lakeForTest();
    const file = gateway.route(JSON.stringify({ ...lake.ionapi, sluice_streaming_delay_ms: undefined }));
    const destination = await openForTest([...inforConnection('lake', file), inforFlow()]);
    const wider = schemaOf({ id: 'integer', note: 'text' });
    expect(await destination.prepare(invoice, never)).not.toHaveProperty('notices');
    expect(await destination.prepare(wider, never)).toHaveProperty('notices', [
      expect.stringContaining("EXEC INFOR.CLEAR_TABLE('invoice'"),
    ]);
    expect(await destination.prepare(wider, never)).not.toHaveProperty('notices');
  });

  test('is said once not to hold the numbers of a column, and only if that has such', async () => {
    const values = {
      fits: `${'9'.repeat(23)}.1234567890123450`,
      größe: '0.1234567890123456',
      large: '1e23',
      small: '1e-15',
    };
    const schema = schemaOf({
      id: 'integer',
      fits: 'decimal',
      größe: 'decimal',
      large: 'float',
      small: 'float',
      odd: 'float',
    });
    const destination = await (await lakeForTest()).open();
    await destination.prepare(schema, never);
    const row = Object.fromEntries(Object.entries(values).map(([name, digits]) => [name, new Digits(digits)]));
    const message = messageOf(schema, [{ id: 1, ...row, odd: 'NaN' }]);
    const { notices } = (await destination.send(message, never))!;
    expect(notices!.map((notice) => notice.split(' ')[0])).toEqual(['größe', 'large', 'odd']);
    expect(await destination.send(message, never)).toBeUndefined();
  });
});

test('without micro-batching, changes go through IMS unless the flow says how', async () => {
  const { lake, manifests } = await lakeForTest();
  const all = [publisher({ microBatching: { enabled: false } }), ...manifests(), inforFlow()];
  await deliver(await openForTest(all), invoice, [{ id: 1 }]);
  expect(await lake.objects('invoice')).toMatchObject([{ dl_channel: 'messaging' }]);
  const plan = planFrom(all);
  expect(traitsOf(plan, plan.flows[0]).destination.readsBack).toBe(false);
});
