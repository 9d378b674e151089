import { hash } from 'node:crypto';
import Sqlite from 'better-sqlite3';
import { Decimal } from 'decimal.js';
import { isLosslessNumber, parse, stringify } from 'lossless-json';
import { pieceOf } from '../../formats/deflate/piece.js';
import { microsOf } from '../../formats/encode/instants.js';
import type { ReadBack } from '../../model/destination.js';
import { linesOf, Payload, type Piece } from '../../model/payload.js';
import type { Column, ObjectSchema } from '../../model/schema.js';

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d{1,4})?$/i;

type Records = { pieces: Piece[]; schema: ObjectSchema };

interface Matching {
  /** An equal row must have the same variation too. */
  exactly: boolean;
  /** The records come from a topic, so each may be held under its own variation. */
  isPassedOn: boolean;
  /** When the records' file was last written. Rows that were published since are matched first. */
  writtenAt?: number;
}

/**
 * The rows that a destination holds of an object without a key. Each stands for one equal record, the oldest first.
 * They are kept as hashes in a temporary file, so that memory does not grow with the object.
 */
export class HeldRows {
  private readonly db = new Sqlite('');
  private readonly columns = new Map<string, Column>();
  private readonly match: Sqlite.Statement;
  /**
   * Of those left out, `lookalikes` share only their values with the row that they were taken for. `predated` were
   * taken for a row that is older than their file.
   */
  readonly counts = { leftOut: 0, added: 0, lookalikes: 0, predated: 0 };
  private hasAdded = false;
  /** Some rows that were read together were held, and others not. */
  private hasMixed = false;

  constructor(
    private readonly readBack: ReadBack,
    /** Rows above this variation arrived after the reading began, and are not matched. */
    private readonly upTo: number,
    /** Calculated fields say nothing of which row a record is, and may have been added since. */
    private readonly ignored: string[],
  ) {
    this.db.exec(`
      pragma journal_mode = off; pragma synchronous = off;
      create table held (hash blob, variation integer);
      create index held_by_hash on held (hash, variation);
      create table matched (variation integer);
      begin`);
    this.match = this.db
      .prepare(
        `delete from held where rowid = (
          select rowid from held where hash = ? and variation between ? and ? order by variation limit 1
        ) returning variation`,
      )
      .pluck();
  }

  /** The records that are not held. */
  async without({ pieces, schema }: Records, matching: Matching, signal: AbortSignal): Promise<Piece[]> {
    const further = schema.columns.filter(({ name }) => !this.columns.has(name));
    for (const column of further) this.columns.set(column.name, column);
    if (further.length > 0) await this.read({ ...schema, columns: [...this.columns.values()] }, signal);
    const note = this.db.prepare('insert into matched values (?)');
    const all = new Payload(pieces);
    const kept: Piece[] = [];
    for await (const ndjson of all.ndjson()) {
      const lines = [...linesOf(ndjson)].filter((line) => {
        const variation = this.take(recordOf(line), schema, matching);
        if (variation !== undefined) note.run(variation);
        return variation === undefined;
      });
      if (lines.length > 0) kept.push(pieceOf(Buffer.concat(lines), lines.length));
    }
    const { exactly } = matching;
    const { records: added } = new Payload(kept);
    this.counts.added += added;
    this.counts.leftOut += all.records - added;
    this.hasAdded ||= !exactly && added > 0;
    this.hasMixed ||= !exactly && added > 0 && added < all.records;
    return kept;
  }

  /**
   * Whether a row that was added may be held in another form. None is if every held row found its record, or if the
   * source has merely dropped its oldest rows and gained new ones.
   */
  mayHaveDoubled(isReshaped: boolean): boolean {
    const highest = this.db.prepare('select max(variation) from held where variation = 0 or variation not in matched');
    const newestUnmatched = highest.pluck().get() as number | null;
    const oldestMatched = this.db.prepare('select min(variation) from matched').pluck().get() as number | null;
    if (newestUnmatched === null || !this.hasAdded) return false;
    return isReshaped || this.hasMixed || newestUnmatched > (oldestMatched ?? Infinity);
  }

  close(): void {
    this.db.close();
  }

  /** Uses up the row that stands for a record, and returns its variation. */
  private take(
    record: Record<string, unknown>,
    schema: ObjectSchema,
    { exactly, isPassedOn, writtenAt = 0 }: Matching,
  ): unknown {
    const [hashed, own] = [this.hashOf(record), variationOf(record, schema)];
    const same = isPassedOn ? this.match.get(hashed, own, own) : undefined;
    if (same !== undefined || exactly) return same;
    const later = this.match.get(hashed, writtenAt * 1000, Infinity);
    const earlier = later === undefined && writtenAt > 0 ? this.match.get(hashed, 0, Infinity) : undefined;
    if (earlier) this.counts.predated++;
    if ((later ?? earlier) !== undefined) this.counts.lookalikes++;
    return later ?? earlier;
  }

  /** A database gives back only the columns that it is asked for, so each further one needs another reading. */
  private async read(schema: ObjectSchema, signal: AbortSignal): Promise<void> {
    this.db.exec('delete from held');
    const insert = this.db.prepare('insert into held values (?, ?)');
    for await (const ndjson of this.readBack.records(schema, signal)) {
      for (const line of linesOf(ndjson)) {
        const record = recordOf(line);
        const variation = variationOf(record, schema);
        if (variation <= this.upTo) insert.run(this.hashOf(record), variation);
      }
    }
    this.db.exec('delete from held where variation > 0 and variation in matched');
  }

  private hashOf(record: Record<string, unknown>): Buffer {
    const compared = [...this.columns.values()].filter(({ name }) => !this.ignored.includes(name));
    const values = compared.map((column) => plainForm(record[column.name], column));
    return hash('sha256', JSON.stringify(values), 'buffer').subarray(0, 12);
  }
}

const recordOf = (line: Buffer): Record<string, unknown> => parse(line.toString()) as Record<string, unknown>;

function variationOf(record: Record<string, unknown>, { recordFields }: ObjectSchema): number {
  return Number(record[recordFields.variation] ?? 0);
}

/** The same for a value as a source spelt it and as a destination gives it back: `1.50` and `1.5`, `7` and `"7"`. */
function plainForm(value: unknown, { type }: Column): string | null {
  if (value === undefined || value === null) return null;
  const text = typeof value === 'string' ? value : isLosslessNumber(value) ? value.value : stringify(value)!;
  if (type === 'text') return text;
  if (NUMBER.test(text)) return type === 'float' ? String(Number(text)) : new Decimal(text).toString();
  return type === 'any' ? text : (microsOf(text)?.toString() ?? text);
}
