import { randomUUID } from 'node:crypto';
import type { Content } from '../model/content.js';
import { type Condition, PROPERTIES } from '../model/filter.js';
import type { Database } from './database.js';

export interface Arrival {
  name: string;
  sender: string;
  channel: 'batch' | 'streaming' | 'messaging';
  content: Content;
  records: number;
  /** Times are epoch milliseconds. */
  received?: number;
  published?: number;
  messageId?: string;
  batchId?: string;
  accountingEntity?: string;
  archived?: boolean;
}

/** The properties of a data object, as the retrieval API shows them. */
export interface DataObject {
  dl_id: string;
  dl_document_name: string;
  dl_document_date: string;
  dl_document_indexed_date: string;
  dl_instance_count: number;
  dl_archived: boolean;
  [property: string]: string | number | boolean;
}

/** What Compass needs to know of a data object. */
export interface Source {
  /** Rises with each arrival, and is never used again. */
  sequence: number;
  id: string;
  indexed: number;
  archived: 0 | 1;
}

export interface Totals {
  name: string;
  objects: number;
  corrupt: number;
  /** As their senders or the lake counted them on arrival, without those of corrupt objects. */
  records: number;
  bytes: number;
  storedBytes: number;
  earliest: number;
  latest: number;
  lastSequence: number;
}

type Row = Record<string, string | number | null>;

/** The immutable data objects of the lake. */
export class Objects {
  constructor(private readonly database: Database) {}

  /** Returns the new object's id once it is synced to disk. */
  add({ content, archived, ...arrival }: Arrival): string {
    const id = `1-${randomUUID()}`;
    const now = Date.now();
    const absent = { received: now, published: now, messageId: null, batchId: null, accountingEntity: null };
    const given = Object.fromEntries(Object.entries(arrival).filter(([, value]) => value !== undefined));
    const sizes = { bytes: content.bytes, stored: content.zlib.length };
    this.database.transaction(() => {
      // Readers use the indexed date as a watermark, so it never goes back, even if the clock does.
      const { lastInsertRowid } = this.database
        .prepare(
          `INSERT INTO objects VALUES (NULL, :id, :name, :sender, :received,
             max(:now, coalesce((SELECT max(dl_document_indexed_date) FROM objects), 0)),
             :published, :records, :bytes, :stored, :channel, :messageId, :batchId, :accountingEntity, :archived, 0)`,
        )
        .run({ ...absent, ...given, ...sizes, id, now, archived: archived ? 1 : 0 });
      this.database.prepare('INSERT INTO payloads VALUES (?, ?)').run(lastInsertRowid, content.zlib);
    })();
    return id;
  }

  count({ sql, values }: Condition): number {
    return this.database.prepare(`SELECT count(*) FROM objects WHERE ${sql}`).pluck().get(values) as number;
  }

  list({ sql, values }: Condition, order = 'sequence', limit = -1, offset = 0): DataObject[] {
    return this.database
      .prepare<unknown[], Row>(`SELECT * FROM objects WHERE ${sql} ORDER BY ${order} LIMIT ? OFFSET ?`)
      .all(...values, limit, offset)
      .map(dataObjectOf);
  }

  /** The data objects of one name that are not corrupt. */
  sources(name: string): Source[] {
    const select = `
      SELECT sequence, dl_id AS id, dl_document_indexed_date AS "indexed", dl_archived AS archived
      FROM objects WHERE dl_document_name = ? AND NOT dl_corrupt ORDER BY sequence`;
    return this.database.prepare<[string], Source>(select).all(name);
  }

  /** The zlib stream that an object was stored as. */
  payload(id: string): Buffer | undefined {
    const select = 'SELECT zlib FROM payloads JOIN objects USING (sequence) WHERE dl_id = ?';
    return this.database.prepare<[string], Buffer>(select).pluck().get(id);
  }

  /** The indexed dates that cut the matching objects into runs of about `size`. */
  cuts({ sql, values }: Condition, size: number): number[] {
    const select = `
      SELECT DISTINCT date FROM (
        SELECT dl_document_indexed_date AS date, row_number() OVER (ORDER BY dl_document_indexed_date) - 1 AS earlier
        FROM objects WHERE ${sql})
      WHERE earlier > 0 AND earlier % ? = 0 ORDER BY date`;
    return this.database
      .prepare<unknown[], number>(select)
      .pluck()
      .all(...values, size);
  }

  markCorrupt({ sql, values }: Condition): number {
    return this.database.prepare(`UPDATE objects SET dl_corrupt = 1 WHERE ${sql}`).run(values).changes;
  }

  purge({ sql, values }: Condition): number {
    const { changes } = this.database.prepare(`DELETE FROM objects WHERE ${sql}`).run(values);
    this.database.pragma('wal_checkpoint(TRUNCATE)');
    return changes;
  }

  totals(): Totals[] {
    const select = `
      SELECT dl_document_name AS name, count(*) AS objects, sum(dl_corrupt) AS corrupt,
        total(dl_instance_count) FILTER (WHERE NOT dl_corrupt) AS records, max(sequence) AS lastSequence,
        sum(dl_size) AS bytes, sum(dl_compressed_size) AS storedBytes,
        min(dl_document_date) AS earliest, max(dl_document_date) AS latest
      FROM objects GROUP BY 1`;
    return this.database.prepare<[], Totals>(select).all();
  }

  /** Records received in each interval that saw any. */
  arrivals(intervalMs: number): { at: number; records: number }[] {
    const select = `
      SELECT dl_document_date - dl_document_date % ? AS at, total(dl_instance_count) AS records
      FROM objects WHERE NOT dl_corrupt GROUP BY 1 ORDER BY 1`;
    return this.database.prepare<[number], { at: number; records: number }>(select).all(intervalMs);
  }
}

function dataObjectOf(row: Row): DataObject {
  const object: Record<string, string | number | boolean> = {};
  for (const [name, kind] of Object.entries(PROPERTIES)) {
    const value = row[name] ?? null;
    if (value === null) continue;
    object[name] = kind === 'date' ? new Date(value).toISOString() : kind === 'boolean' ? value === 1 : value;
  }
  return object as DataObject;
}
