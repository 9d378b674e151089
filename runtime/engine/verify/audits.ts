import { backlog } from '../../store/deliveries.js';
import { answerRequest, openRequests, updateFlow, updateRequest } from '../../store/flows.js';
import { hasFailedRows } from '../../store/loads.js';
import type { RequestRow, TableRow } from '../../store/rows.js';
import { isUncompared } from '../../store/snapshots.js';
import { tablesOf } from '../../store/tables.js';
import type { Capture } from '../capture/capture.js';
import type { Flow } from '../flow.js';
import { hasChunks } from '../load/chunks.js';
import type { TableRetries } from '../load/loads.js';
import type { Progress } from './reading.js';
import { summaryOf, verificationOf } from './result.js';
import { logVerification } from './rounds.js';
import type { VerifyOptions } from './verify.js';

const PROGRESS_MS = 500;

/** Deletes the left-over rows of each table whose reload has been delivered. */
export async function sweepTables(capture: Capture, retries: TableRetries): Promise<void> {
  const { flow } = capture;
  const due = [];
  for (const table of await tablesOf(flow.db, flow.name, 'Sweeping')) {
    if (retries.isDue(table) && !(await isHeldUp(flow, table))) due.push(table);
  }
  if (due.length > 0) await (await import('./sweep.js')).sweep(capture, due, retries);
}

/** Deletes the rows that the void markers read by a subscriber declare out of date. */
export async function obeyMarkers(capture: Capture): Promise<void> {
  for (const request of await openRequests(capture.flow.db, capture.flow.name, 'void'))
    await (await import('./voiding.js')).obeyMarker(capture, request);
}

/** Carries out the verifications that were asked for, once the loads under way have ended. */
export async function verifyRequested(capture: Capture, retries: TableRetries): Promise<void> {
  const { flow, signal } = capture;
  for (const request of await openRequests(flow.db, flow.name, 'verify')) {
    if (await isLoading(capture, retries)) return;
    const { verify } = await import('./verify.js');
    const options = JSON.parse(request.options) as VerifyOptions;
    const result = await verify({ ...options, flow, capture, signal, onProgress: progressOf(capture, request) }).then(
      (tables) => verificationOf(tables),
      (error: unknown) => {
        signal.throwIfAborted();
        return verificationOf([], flow.problemOf(error));
      },
    );
    const { tables: _, ...summary } = result;
    logVerification(flow, summary);
    await capture.write(async (tx) => {
      await updateFlow(tx, flow.name, { verification: summaryOf(result) });
      await answerRequest(tx, request, result);
    });
  }
}

/** Whether some load or sweep can still make progress. */
export async function isLoading({ flow }: Capture, retries: TableRetries): Promise<boolean> {
  if (await hasChunks(flow)) return true;
  for (const table of await tablesOf(flow.db, flow.name, 'Pending', 'Delivering', 'Sweeping')) {
    if (!retries.hasGivenUp(table) && !(await isHeldUp(flow, table))) return true;
  }
  return false;
}

/** Whether a table's load waits for something that is in Error, or its sweep for a comparison that succeeds. */
export async function isHeldUp(flow: Flow, table: TableRow): Promise<boolean> {
  if ((await backlog(flow.db, flow.name, undefined, table.name)).Error > 0) return true;
  if (table.phase !== 'Sweeping') return false;
  return isUncompared(table) || ((await hasFailedRows(flow.db, table)) && !(await flow.destination()).readBack);
}

function progressOf({ flow }: Capture, { id }: RequestRow): (progress: Progress) => void {
  let shownAt = 0;
  return (progress) => {
    if (performance.now() - shownAt < PROGRESS_MS) return;
    shownAt = performance.now();
    updateRequest(flow.db, id, { progress: JSON.stringify(progress) }).catch(() => undefined);
  };
}
