import type { Problem } from '../../model/errors.js';
import type { Voiding } from '../../model/void-marker.js';
import { answerRequest } from '../../store/flows.js';
import { hasFailedRows } from '../../store/loads.js';
import { definitionOf, type RequestRow, type TableRow } from '../../store/rows.js';
import { changeTable, gapText, readTable } from '../../store/tables.js';
import type { Capture } from '../capture/capture.js';
import type { Flow } from '../flow.js';
import { flowIdOf } from '../sharing.js';
import { AWAITING_PUBLISHER } from './co-publishers.js';
import { publishVoidMarkers } from './mending.js';
import { type Subject, subjectOf } from './reading.js';
import { deleteLeftOvers, notSwept, withSettled } from './sweep.js';

/** Why void rows remain downstream, and whether they will go by themselves. */
type Remainder = Pick<Problem, 'reason' | 'message'> & { pending?: boolean };

/** Sweeps a subscriber's destination for a void marker that it read from its topic. */
export async function obeyMarker(capture: Capture, request: RequestRow): Promise<void> {
  const { flow } = capture;
  const voiding = JSON.parse(request.options) as Voiding;
  const row = await readTable(flow.db, flow.name, voiding.object);
  // With a gap of another cause, the subscriber may have missed part of the reload.
  if (row && (row.gap === null || hasVoidRows(row)) && definitionOf(row).key.length > 0) {
    const unsure = publishersBeside(flow, row, voiding);
    const remainder =
      unsure.length > 0 ? unattributed(flow, voiding, unsure) : await removeVoidRows(capture, row, voiding);
    if (remainder === 'Unsettled') return;
    // A marker seen again after a reload opens no gap: by reloading, the owner accepted those rows.
    if (unsure.length === 0 || !voiding.seenBefore) await showRemainder(capture, voiding, remainder);
    if (remainder?.pending) return;
  }
  await capture.write((tx) => answerRequest(tx, request, {}));
}

/** The object's other publishers, whose records the markers do not cover. */
function publishersBeside(flow: Flow, row: TableRow, { flows }: Voiding): string[] {
  const publishers = (definitionOf(row).memo ?? []) as string[];
  return flows ? publishers.filter((name) => !flows.includes(flowIdOf(flow, name))) : [];
}

function unattributed({ name }: Flow, { flow, object }: Voiding, others: string[]): Remainder {
  return {
    reason: 'LeftOverRows',
    message:
      `Flow ${flow} read ${object} anew, and the rows that it no longer has cannot be told from those of ${others.join(', ')}. ` +
      `Run: sluice reload ${name}, and then remove them from the destination. An objectName for each publisher prevents this.`,
  };
}

async function removeVoidRows(
  capture: Capture,
  row: TableRow,
  voiding: Voiding,
): Promise<Remainder | 'Unsettled' | undefined> {
  const { flow } = capture;
  const { object, schemaColumn, schemaValue, belowVariation } = voiding;
  const subject = await subjectOf(flow, { ...row, load: belowVariation + row.revision }, 0);
  if (schemaColumn !== null) subject.table.constant = { name: schemaColumn, value: schemaValue! };
  const { readBack, ignoresVariations } = await flow.destination();
  if (ignoresVariations) return notSwept(flow, object);
  if (!readBack) return passOn(capture, subject);
  let left: number | undefined;
  await withSettled(capture, readBack, [subject], async (reading) => {
    left = (await deleteLeftOvers(capture, reading, [subject])).get(subject);
  });
  if (left === undefined) return 'Unsettled';
  const message = `${object} holds ${left} rows that flow ${voiding.flow} no longer has. Others write to it too, so they were left. Remove them there, then reload that flow.`;
  return left > 0 ? { reason: 'LeftOverRows', message } : undefined;
}

/** Publishes a new marker if this flow raises variations or writes to a topic. Otherwise the original is enough. */
async function passOn(capture: Capture, subject: Subject): Promise<Remainder | 'Unsettled' | undefined> {
  const { flow } = capture;
  const { row } = subject;
  if (!flow.traits.destination.topic && row.revision === 0) return undefined;
  if (await hasFailedRows(flow.db, row)) return 'Unsettled';
  try {
    await publishVoidMarkers(capture, subject, row.load as number);
    return undefined;
  } catch (error) {
    const { reason, message } = flow.problemOf(error);
    if (reason !== AWAITING_PUBLISHER) throw error;
    return { reason, message, pending: true };
  }
}

/** Whether the gap is for void rows. Such a gap stores their variation negated, and any other cause overwrites it. */
const hasVoidRows = ({ gapVariation }: TableRow): boolean => gapVariation < 0;

async function showRemainder(capture: Capture, voiding: Voiding, remainder: Remainder | undefined): Promise<void> {
  const { name, log } = capture.flow;
  const { object, belowVariation, schemaColumn } = voiding;
  await capture.write(async (tx) => {
    const row = await readTable(tx, name, object);
    if (!row || (row.gap !== null && !hasVoidRows(row))) return;
    const highest = row.gap === null ? 0 : -row.gapVariation;
    if (remainder) {
      const { reason, message } = remainder;
      if (highest >= belowVariation) return;
      log.warn({ table: object, reason }, message);
      const gap = gapText({ reason, message });
      await changeTable(tx, name, object, { gap, gapVariation: -belowVariation });
    } else if (schemaColumn === null ? highest <= belowVariation : highest === belowVariation) {
      await changeTable(tx, name, object, { gap: null });
    }
  });
}
