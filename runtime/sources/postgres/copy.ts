import { type Session, type Sessions, timedOut } from '../../connections/postgres.js';
import { release } from '../../release.js';
import type { CopyRows, SourceTable } from '../source.js';
import { Scratch } from './scratch.js';
import { Wire } from './wire.js';

const ROWS_BYTES = 1_000_000;
const AIMED_BYTES = 4 << 20;
const MOST_BYTES = 16 << 20;
const SILENCE_MS = 60_000;

/** Something read in slices: the positions `from` to `to` of a table's pages or of a list of keys. */
export interface Sliced {
  table: SourceTable;
  from: number;
  to: number;
  firstStep: number;
  longestStep: number;
  /** Ends in a `COPY … TO STDOUT`. */
  statement(from: number, to: number): string;
}

/**
 * Each slice is read whole before it is yielded, so that a slow consumer holds no snapshot and no lock. Slices grow
 * towards a few megabytes. One that turns out far larger is abandoned and read again in smaller ones.
 */
export async function* copySlices(
  sessions: Sessions,
  sliced: Sliced,
  signal: AbortSignal,
): AsyncGenerator<{ rows: CopyRows[]; reached: number }> {
  let step = sliced.firstStep;
  for (let from = sliced.from; from < sliced.to;) {
    const to = Math.min(from + step, sliced.to);
    const limit = to - from > 1 ? MOST_BYTES : Infinity;
    const rows = await sessions.use(signal, (session) =>
      copy(session, sliced.table, sliced.statement(from, to), limit),
    );
    if (!rows) {
      step = Math.ceil((to - from) / 8);
      continue;
    }
    const bytes = rows.reduce((sum, piece) => sum + piece.bytes.length, 1);
    step = Math.min(Math.ceil(step * Math.min(4, AIMED_BYTES / bytes)), sliced.longestStep);
    from = to;
    yield { rows, reached: to };
  }
}

/** Undefined, with the session closed, if the result passes `limit` bytes. */
async function copy(
  session: Session,
  table: SourceTable,
  statement: string,
  limit: number,
): Promise<CopyRows[] | undefined> {
  const wire = new Wire(session, statement);
  const { frames } = wire;
  const rows: CopyRows[] = [];
  const lines = new Scratch();
  let count = 0;
  const cut = (): void => {
    rows.push({ format: 'copy', table, count, bytes: lines.take() });
    count = 0;
  };

  for (let heardAt = performance.now(); !wire.ready;) {
    if ((await wire.receive(SILENCE_MS)) > 0) heardAt = performance.now();
    else if (performance.now() - heardAt >= SILENCE_MS) throw timedOut();
    if (frames.received > limit) {
      session.close();
      return undefined;
    }
    // Each message is one line.
    while (wire.next()) {
      lines.append(frames.bytes, frames.start, frames.end);
      count++;
      if (lines.length >= ROWS_BYTES) cut();
    }
  }
  wire.release();
  if (count > 0) cut();
  if (lines.bytes.length > 0) release(lines.bytes);
  return rows;
}
