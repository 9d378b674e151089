import type { Message, Receipt } from '../../model/destination.js';
import type { Edit } from '../../model/erasure.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Capacity } from '../records/rescue.js';

export type StoredType = Capacity & { array?: boolean };

/** The types of an object's columns, for a format that has types. It is kept in the object's claim. */
export interface Layout {
  /** The object had Parquet files before layouts were stored, so it keeps the types of format 1. */
  isFormat1: boolean;
  types: [column: string, type: StoredType][];
}

export interface Writing {
  compressed: boolean;
  layout?: Layout;
  signal: AbortSignal;
}

/** A message as a file, or rarely as several. Each is in parts. */
export interface Written extends Receipt {
  files: Uint8Array[][];
}

export interface Format {
  /** Such as `.csv`, without that of the compression. */
  extension: string;
  /** Whether a compressed file is gzipped as a whole, rather than within. */
  gzipped: boolean;
  /** `decode` keeps nothing of a chunk once it asks for the next. */
  copiesChunks?: true;
  /** Adds a schema's new columns. Throws `Stalled` for an object that the format cannot hold. */
  extend?: (schema: ObjectSchema, layout: Layout) => Layout;
  encode(message: Pick<Message, 'schema' | 'payload'>, writing: Writing): Promise<Written>;
  /** From an uncompressed file to whole NDJSON lines. */
  decode(file: AsyncIterable<Buffer>, schema: ObjectSchema): AsyncIterable<Buffer>;
  /** The highest variation in a file, for a format that can tell without decoding it. */
  highestVariation?(file: AsyncIterable<Buffer>, schema: ObjectSchema): Promise<number>;
  /** From an uncompressed file to the same with its records edited. An edit may only remove records and properties. */
  rewrite(
    file: AsyncIterable<Buffer>,
    schema: ObjectSchema,
    edit: Edit,
    compressed: boolean,
  ): AsyncIterable<Buffer | string>;
}
