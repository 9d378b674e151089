import { request } from 'undici';
import { Stalled, Transient } from '../../model/errors.js';
import type { Move } from '../../model/move.js';
import { sleep } from '../../model/waiting.js';
import { STORE_FORMAT } from '../../store/migrations.js';
import { type Cursor, eraseFlow, type Page, transitNotes, writePage } from '../../store/moves.js';
import type { Flow } from '../flow.js';
import { Observer } from '../observer.js';

const PAGE_MS = 120_000;

/** Copies a flow's state from the publisher that has it, and then keeps the lease until the plan changes. */
export async function arrive(flow: Flow, lease: number, move: Move, signal: AbortSignal): Promise<void> {
  if (!(await transitNotes.get(flow.db, flow.name))?.isWhole) await copy(flow, lease, move, signal);
  await new Observer(flow, lease).note({ phase: 'Starting' });
  for (;;) await sleep(Infinity, signal);
}

/** A transaction for each page, so that the other flows go on meanwhile. */
async function copy(flow: Flow, lease: number, move: Move, signal: AbortSignal): Promise<void> {
  let cursor: Cursor | undefined;
  do {
    const page = await fetchPage(flow.name, move, cursor, signal);
    await flow.write(async (tx) => {
      if (page.head) await eraseFlow(tx, flow.name);
      await writePage(tx, flow.name, cursor, page);
      await transitNotes.set(tx, flow.name, { id: move.id, isArriving: true, isWhole: !page.next });
    }, lease);
    cursor = page.next;
  } while (cursor);
}

async function fetchPage(flow: string, move: Move, cursor: Cursor | undefined, signal: AbortSignal): Promise<Page> {
  const failure = (cause: string): Transient =>
    new Transient(
      'MoveFailed',
      `The flow's state cannot be fetched from its former publisher at ${move.from} (${cause}). ` +
        'Let the pods of the new one reach that port, or put publisherRef back.',
    );
  try {
    const { statusCode, body } = await request(`${move.from}/moves/${flow}`, {
      method: 'POST',
      headers: { authorization: `Bearer ${move.token}`, 'content-type': 'application/json' },
      body: JSON.stringify({ cursor }),
      headersTimeout: PAGE_MS,
      bodyTimeout: PAGE_MS,
      signal,
    });
    const page = (await body.json()) as Page;
    if (statusCode !== 200) throw failure(`status ${statusCode}`);
    if (page.format === STORE_FORMAT) return page;
    throw new Stalled('MoveFailed', 'The two publishers run different releases. Let both finish their upgrade.');
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Transient || error instanceof Stalled) throw error;
    throw failure((error as NodeJS.ErrnoException).code ?? 'no valid answer');
  }
}
