import { describe, expect, type TestContext, test } from 'vitest';
import type { Destination, Message } from '../../runtime/model/destination.js';
import { Stalled, Throttled, Transient } from '../../runtime/model/errors.js';
import type { ObjectSchema } from '../../runtime/model/schema.js';
import { deliver, messageOf, never, readBackState, schemaOf } from '../support/messages.js';
import type { Fault, FaultProxy } from '../support/proxy.js';
import type { Row } from '../support/records.js';

/** One empty place to deliver to. */
export interface Place {
  /** Opens the destination for the flow of this name. The suite closes it. */
  open: (flow: string) => Promise<Destination>;
  /** What a consumer finds, read without Sluice's code, in the form that `currentState` gives. */
  state: (schema: ObjectSchema) => Promise<Row[]>;
  /** Between the destination and its server. */
  proxy?: FaultProxy;
  stop?: () => Promise<void>;
}

export interface Subject {
  /** Called for each test. */
  place(): Promise<Place>;
  /** Unset for a destination on the local disk. `commit` matches the request that makes the server keep a message. */
  network?: { http: boolean; commit: RegExp };
  /** Whether it can tell that an object has another origin or key. */
  guardsObjects: boolean;
  readsBack: boolean;
}

const invoice = schemaOf({ id: 'integer', note: 'text' });
const SECRET = 'a-row-value';
const row = (id: number, note: string | null, _variation = 1) => ({ id, note, _variation });
const gone = (id: number, _variation: number) => ({ id, _variation, _deleted: true });
const failureOf = (call: Promise<unknown>) => call.then(() => undefined).catch((error: Error) => error);

async function begin(subject: Pick<Subject, 'place'>, { onTestFinished }: TestContext) {
  const place = await subject.place();
  const opened: Destination[] = [];
  onTestFinished(async () => {
    for (const destination of opened) await destination.close();
    await place.stop?.();
  });
  async function open(flow = 'first') {
    opened.push(await place.open(flow));
    return opened.at(-1)!;
  }
  const destination = await open();
  await destination.prepare(invoice, never);
  return { place, proxy: place.proxy!, destination, open };
}

/** The promises that every destination keeps. */
export function destinationContract(name: string, subject: Subject) {
  describe(`${name} keeps the destination contract`, () => {
    delivery(subject);
    if (subject.guardsObjects) ownership(subject);
    if (subject.readsBack) readBack(subject);
    if (subject.network) faults(subject, subject.network);
  });
}

function delivery(subject: Subject) {
  test('late, repeated and concurrent messages end in the newest state', async (context) => {
    const { place, destination } = await begin(subject, context);
    const [oldest, middle, newest] = [
      [row(1, 'old', 10), row(2, 'old', 10), row(3, 'old', 10), row(4, 'kept', 10)],
      [row(1, 'passing', 20), row(1, 'new', 21), gone(2, 22), gone(3, 23)],
      [row(3, 'back', 30), row(5, 'brief', 31), gone(5, 32)],
    ].map((records) => messageOf(invoice, records));
    for (const message of [newest, middle, oldest]) await destination.send(message, never);
    await Promise.all([oldest, newest, oldest, middle].map((message) => destination.send(message, never)));
    expect(await place.state(invoice)).toEqual([
      { id: '1', note: 'new' },
      { id: '3', note: 'back' },
      { id: '4', note: 'kept' },
    ]);
  });

  test('text arrives unchanged, and NULL differs from the empty string', async (context) => {
    const { place, destination } = await begin(subject, context);
    const notes = [null, '', ' ', 'null', '\\N', '12', `'); DROP TABLE "invoice"; -- ?`, 'a,"b"\r\n\t\\', 'é😀\u2028'];
    await deliver(
      destination,
      invoice,
      notes.map((note, id) => row(id, note)),
    );
    expect(await place.state(invoice)).toEqual(notes.map((note, id) => ({ id: String(id), note })));
  });

  test('a column can be added after a restart, while older messages still arrive', async (context) => {
    const { place, open } = await begin(subject, context);
    const wider = schemaOf({ id: 'integer', note: 'text', payer: 'text' });
    const restarted = await open();
    await deliver(restarted, wider, [{ ...row(1, 'new'), payer: 'Acme' }]);
    await deliver(restarted, invoice, [row(2, 'old')]);
    expect(await place.state(wider)).toMatchObject([
      { id: '1', note: 'new', payer: 'Acme' },
      { id: '2', note: 'old' },
    ]);
  });
}

function ownership(subject: Subject) {
  test('a second origin or another key is stalled, and the first writer goes on', async (context) => {
    const { place, destination, open } = await begin(subject, context);
    const second = await open('second');
    for (const other of [{ origin: 'postgres:crm/public.invoice' }, { key: ['note'] }]) {
      await expect(second.prepare({ ...invoice, ...other }, never)).rejects.toBeInstanceOf(Stalled);
    }
    await deliver(destination, invoice, [row(1, 'first')]);
    await deliver(second, invoice, [row(2, 'same origin')]);
    expect(await place.state(invoice)).toHaveLength(2);
  });
}

function readBack(subject: Subject) {
  test('an object reads back as it was delivered, and is ours until another flow writes to it', async (context) => {
    const { destination, open } = await begin(subject, context);
    expect(await readBackState(destination, invoice)).toEqual([]);
    await deliver(destination, invoice, [row(1, ''), row(2, 'a\n"b"'), row(3, 'brief')]);
    await deliver(destination, invoice, [gone(3, 2)]);
    expect(await destination.readBack!.highestVariation(invoice, never)).toBe(2);
    expect(await readBackState(destination, invoice)).toEqual([
      { id: '1', note: '' },
      { id: '2', note: 'a\n"b"' },
    ]);
    expect(await destination.readBack!.isOurs(invoice, never)).toBe(true);
    await deliver(await open('second'), invoice, [row(4, 'other')]);
    expect(await destination.readBack!.isOurs(invoice, never)).toBe(false);
  });
}

function faults(subject: Subject, { http, commit }: NonNullable<Subject['network']>) {
  /** Sends a message into a fault, then checks that retrying it stores it. Gives the first attempt's error. */
  async function survive(context: TestContext, fault: Fault, { abort = false } = {}) {
    const { place, proxy, destination } = await begin(subject, context);
    await deliver(destination, invoice, [row(1, 'before')]);
    const message = messageOf(invoice, [row(2, SECRET)]);
    const attempt = new AbortController();
    proxy.inject(fault);
    const sending = failureOf(destination.send(message, attempt.signal));
    await expect.poll(() => proxy.strikes, { interval: 10 }).toBeGreaterThan(0);
    if (abort) attempt.abort();
    const error = await sending;
    expect(error?.message ?? '').not.toContain(SECRET);
    proxy.heal();
    if (error) await retry(destination, message);
    expect(await place.state(invoice)).toEqual([
      { id: '1', note: 'before' },
      { id: '2', note: SECRET },
    ]);
    return error;
  }

  test('a refused connection is transient', async (context) => {
    expect(await survive(context, { kind: 'refuse' })).toBeInstanceOf(Transient);
  });

  test('a slow server is waited for', async (context) => {
    expect(await survive(context, { kind: 'delay', ms: 300, times: 2 })).toBeUndefined();
  });

  for (const kind of ['hang', 'halfOpen'] as const) {
    // The limit lies below every destination's own deadline, so only the abort can end the call.
    test(`silence (${kind}) is no receipt, and ends with an abort`, { timeout: 25_000 }, async (context) => {
      expect(await survive(context, { kind }, { abort: true })).toBeDefined();
    });
  }

  test('a message that was stored but reported failed can be sent again', async (context) => {
    expect(await survive(context, { kind: 'loseReply', when: commit })).toBeInstanceOf(Transient);
  });

  if (!http) return;

  test('a 401 stalls, and names the credentials', async (context) => {
    const error = await survive(context, { kind: 'status', status: 401, when: commit });
    expect(error).toBeInstanceOf(Stalled);
    expect(error!.message).toMatch(/credential|\.ionapi/i);
  });

  test('a 429 asks for the pause that the server named', async (context) => {
    const error = await survive(context, {
      kind: 'status',
      status: 429,
      headers: { 'retry-after': '2' },
      when: commit,
    });
    expect(error).toBeInstanceOf(Throttled);
    expect((error as Throttled).retryAfterMs).toBeGreaterThan(1000);
  });

  test('a 503 is transient', async (context) => {
    expect(await survive(context, { kind: 'status', status: 503, when: commit })).toBeInstanceOf(Transient);
  });
}

/** Waits out the destination's own deadline, so it belongs in the acceptance suite. */
export function deadlineContract(name: string, subject: Pick<Subject, 'place'>) {
  test.concurrent(`${name} gives up on a silent server by itself`, { timeout: 400_000 }, async (context) => {
    const { place, proxy, destination } = await begin(subject, context);
    const message = messageOf(invoice, [row(1, 'late')]);
    proxy.inject({ kind: 'halfOpen' });
    context.expect(await failureOf(destination.send(message, never))).toBeInstanceOf(Transient);
    proxy.heal();
    await retry(destination, message);
    context.expect(await place.state(invoice)).toEqual([{ id: '1', note: 'late' }]);
  });
}

/** As the engine does. A first attempt may still meet a connection that the fault has broken. */
async function retry(destination: Destination, message: Message) {
  const attempt = async () => {
    await destination.prepare(message.schema, never);
    await destination.send(message, never);
  };
  await attempt().catch(attempt);
}
