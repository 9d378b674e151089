import { SluiceError } from '../../../model/errors.js';
import { MAX_RECORD_BYTES, rowTooLarge } from '../../../model/limits.js';
import type { CopyRows, SourceTable } from '../../../model/source.js';
import { type Session, type Sessions, timedOut } from '../connection/index.js';
import { charsetOf } from './charset.js';
import type { Frames } from './frames.js';
import { Scratch } from './scratch.js';
import { markOversized, selectBoundedRows, selectRows } from './select.js';
import { Wire } from './wire.js';

const ROWS_BYTES = 2_000_000;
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
  /** Statements that go before each COPY, in its transaction. */
  prelude?: string;
  /** The FROM clause of a slice, with its condition. */
  rows(from: number, to: number): string;
}

type Lines = Pick<CopyRows, 'count'> & { bytes: Buffer };

/**
 * Each slice is read whole before it is yielded, so that a slow consumer holds no snapshot and no lock. Slices grow
 * towards a few megabytes. One that turns out far larger is abandoned and read again in smaller ones.
 */
export async function* copySlices(
  sessions: Sessions,
  sliced: Sliced,
  signal: AbortSignal,
): AsyncGenerator<{ rows: CopyRows[]; reached: number }> {
  const { table, prelude = '' } = sliced;
  let [step, bounded] = [sliced.firstStep, false];
  for (let from = sliced.from; from < sliced.to;) {
    const to = Math.min(from + step, sliced.to);
    const query = (bounded ? selectBoundedRows : selectRows)(table, sliced.rows(from, to));
    const watch = (frames: Frames): void => {
      if (!bounded && frames.comingLength > MAX_RECORD_BYTES) throw rowTooLarge(table.name);
      if (to - from > 1 && frames.received > MOST_BYTES) throw new SliceTooLarge();
    };
    const pieces: Lines[] = [];
    try {
      const copy = { query, prelude, watch, silenceMs: SILENCE_MS };
      for await (const piece of sessions.stream(signal, (session) => copyLines(session, copy))) pieces.push(piece);
    } catch (error) {
      if (error instanceof SliceTooLarge) step = Math.ceil((to - from) / 8);
      else if (!bounded && error instanceof SluiceError && error.reason === 'RowTooLarge') bounded = true;
      else throw error;
      continue;
    }
    const rows = pieces.map(({ count, bytes }): CopyRows => {
      return { format: 'copy', table, count, bytes: bounded ? markOversized(bytes) : bytes };
    });
    const bytes = rows.reduce((sum, piece) => sum + piece.bytes.length, 1);
    step = Math.min(Math.ceil(step * Math.min(4, AIMED_BYTES / bytes)), sliced.longestStep);
    from = to;
    yield { rows, reached: to };
  }
}

class SliceTooLarge extends Error {}

interface Copy {
  query: string;
  /** Statements that go before the COPY, in its transaction. */
  prelude: string;
  /** Sees the result as it arrives. If it throws, the session cannot be used again. */
  watch: (frames: Frames) => void;
  silenceMs: number;
}

/** The socket is read only while the next piece is asked for. */
export async function* copyLines(session: Session, { query, prelude, watch, silenceMs }: Copy): AsyncGenerator<Lines> {
  const charset = await charsetOf(session);
  // To SQL_ASCII the server converts nothing.
  const wire = new Wire(session, `${prelude}; COPY (${query}) TO STDOUT ${charset ? "(ENCODING 'SQL_ASCII')" : ''}`);
  const { frames } = wire;
  const lines = new Scratch();
  let count = 0;
  const cut = (): Lines => {
    const bytes = lines.take();
    const piece = { count, bytes: charset?.(bytes) ?? bytes };
    count = 0;
    return piece;
  };

  for (let heardAt = performance.now(); !wire.ready;) {
    if ((await wire.receive(silenceMs)) > 0) heardAt = performance.now();
    else if (performance.now() - heardAt >= silenceMs) throw timedOut();
    // Each message is one line. Closing the gaps between them in place is quicker than copying each.
    let length = 0;
    for (; wire.next(); count++) {
      frames.bytes.copyWithin(length, frames.start, frames.end);
      length += frames.end - frames.start;
    }
    lines.append(frames.bytes, 0, length);
    if (lines.length >= ROWS_BYTES) yield cut();
    watch(frames);
  }
  wire.release();
  if (count > 0) yield cut();
  lines.free();
}
