import { v5 as uuidOf } from 'uuid';
import { pieceOf } from '../../formats/deflate/piece.js';
import { Rejected } from '../../model/errors.js';
import { linesOf, Payload, type Piece } from '../../model/payload.js';
import type { MessageRow } from '../../store/rows.js';

/** Halving a message of up to so many records takes fewer calls than trying its rows. */
const FEW_RECORDS = 16;
/** A table of which so many single rows in a row were refused is taken to be refused as a whole. */
const MOST_REFUSALS = 40;
/** Even then, each message has so many rows tried. */
const FEWEST_TRIALS = 2;
/** Steps of this part of a message's length spread evenly over it, however many are taken. */
const GOLDEN_SECTION = 0.618034;

/** One record of a message, to be sent by itself. */
export interface Trial {
  id: string;
  payload: Payload;
}

/** What to put in the place of a rejected message. */
export interface Split {
  /** A record that the destination has taken. */
  taken?: Trial;
  halves: Piece[][];
}

/** Halving a message would be of no use. */
export interface Whole {
  /** How many of its rows have now been refused alone, in all attempts. */
  refusedRows: number;
}

/**
 * Finds out whether a rejection is about some of a message's rows or about all that a table sends, such as its envelope.
 * Both halves also fail alike when each holds one bad row, so it takes single rows to tell.
 */
export class Isolator {
  /** By table: how many single rows were refused since it last delivered anything. */
  private readonly refusals = new Map<string, number>();

  noteDelivery(table: string): void {
    this.refusals.delete(table);
  }

  /** `send` throws what the destination does. */
  async split(
    { id, table, refusedRows, partlyTaken }: MessageRow,
    payload: Payload,
    rejection: Rejected,
    send: (trial: Trial) => Promise<void>,
  ): Promise<Split | Whole> {
    const { records } = payload;
    const refused = (): number => this.refusals.get(table) ?? 0;
    if (records === 1) {
      this.refusals.set(table, refused() + 1);
      return { refusedRows };
    }
    if (partlyTaken || (records <= FEW_RECORDS && refused() < MOST_REFUSALS)) return { halves: await halves(payload) };

    const tried = new Set<number>();
    let step = refusedRows;
    while (tried.size < records && (tried.size < FEWEST_TRIALS || refused() < MOST_REFUSALS)) {
      step++;
      const place = Math.floor(((step * GOLDEN_SECTION) % 1) * records);
      if (tried.has(place)) continue;
      tried.add(place);
      const [record, rest] = await takeOut(payload, place);
      // If its outcome is lost, the next attempt sends the same record under the same id.
      const trial = { id: uuidOf(String(place), id), payload: new Payload([record]) };
      try {
        await send(trial);
        return { taken: trial, halves: await halves(rest) };
      } catch (error) {
        if (!(error instanceof Rejected)) throw error;
        if (error.reason !== rejection.reason || error.message !== rejection.message)
          return { halves: await halves(payload) };
        this.refusals.set(table, refused() + 1);
      }
    }
    return { refusedRows: step };
  }
}

async function linesIn(piece: Piece): Promise<Buffer[]> {
  const lines: Buffer[] = [];
  for await (const ndjson of new Payload([piece]).ndjson()) for (const line of linesOf(ndjson)) lines.push(line);
  return lines;
}

const pieceOfLines = (lines: Buffer[]): Piece => pieceOf(Buffer.concat(lines), lines.length);

/** The record at a place, and all the others. */
async function takeOut({ pieces }: Payload, place: number): Promise<[Piece, Payload]> {
  let [at, within] = [0, place];
  while (within >= pieces[at]!.records) within -= pieces[at++]!.records;
  const lines = await linesIn(pieces[at]!);
  const record = pieceOfLines(lines.splice(within, 1));
  return [record, new Payload(pieces.toSpliced(at, 1, ...(lines.length > 0 ? [pieceOfLines(lines)] : [])))];
}

/** Two halves, or one for a single record. */
async function halves({ pieces }: Payload): Promise<Piece[][]> {
  const cut = <T>(items: T[]): T[][] =>
    [items.slice(0, items.length >> 1), items.slice(items.length >> 1)].filter((half) => half.length > 0);
  return pieces.length > 1 ? cut(pieces) : cut(await linesIn(pieces[0]!)).map((half) => [pieceOfLines(half)]);
}
