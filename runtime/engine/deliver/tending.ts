import { millis } from '../../../crds/units.js';
import { readSchema } from '../../store/outbox.js';
import { tablesOf } from '../../store/tables.js';
import type { Flow } from '../flow.js';
import { loadingWith } from './object.js';

/** A table to which nothing is delivered only has snapshots to expire. */
const IDLE_MS = millis('1h');

/** When each table was last tended, and how far it had been published then. */
const tended = new WeakMap<Flow, Map<string, { at: number; publishedAt: number | null }>>();

/** Gives the destination a turn at the upkeep of each object. A failure holds up no delivery, and is tried again. */
export async function tendDestination(flow: Flow, signal: AbortSignal): Promise<void> {
  const destination = await flow.destination().catch(() => undefined);
  if (!destination?.tend) return;
  const turns = tended.get(flow) ?? tended.set(flow, new Map()).get(flow)!;
  for (const row of await tablesOf(flow.db, flow.name, 'Live')) {
    const last = turns.get(row.name);
    if (last?.publishedAt === row.lastPublishedAt && performance.now() < last.at + IDLE_MS) continue;
    if (!row.schemaId || (await loadingWith(flow, row)).length > 0) continue;
    try {
      await destination.tend(await readSchema(flow.db, row.schemaId), signal);
      turns.set(row.name, { at: performance.now(), publishedAt: row.lastPublishedAt });
    } catch (error) {
      signal.throwIfAborted();
      const { reason, message } = flow.problemOf(error);
      flow.log.warn({ table: row.name, reason }, `The upkeep of its object failed. ${message}`);
    }
  }
}
