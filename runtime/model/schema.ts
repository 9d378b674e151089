export type Json = string | number | boolean | null | Json[] | { [key: string]: Json | undefined };

/**
 * How a value appears in a record. Numbers keep the source's digits; `decimal` and `float` may also be the strings
 * "NaN", "Infinity" and "-Infinity". `timestamp` has no zone and `instant` is UTC. `binary` is Base64. `any` is
 * whatever JSON value a source without declared types gave.
 */
export type ColumnType =
  | 'boolean'
  | 'integer'
  | 'decimal'
  | 'float'
  | 'text'
  | 'date'
  | 'timestamp'
  | 'instant'
  | 'binary'
  | 'any';

export interface Column {
  name: string;
  type: ColumnType;
  /** An array of `type`, possibly nested. */
  array?: boolean;
  /** Total and fractional digits of a decimal, where the source limits them. */
  precision?: number;
  scale?: number;
  /** Set where its values are hashes: the id of their key. */
  hashed?: string;
  /** For a comparison: it is no longer published, so no current row should have a value. */
  retired?: boolean;
  /** The source's own type, such as `character varying(12)`. It is data: never put it into SQL unchecked. */
  native?: { engine: 'postgres' | 'mysql' | 'sqlite'; type: string };
}

/** The names of the three fields that end every record. */
export interface RecordFields {
  variation: string;
  timestamp: string;
  deleted: string;
}

/** An object as a destination sees it. Any column but the key may be null, and is absent from a delete. */
export interface ObjectSchema {
  object: string;
  /** Where the rows come from, such as `postgres:erp/sales.invoice`. An object has one origin. */
  origin: string;
  /** Without the record fields. */
  columns: Column[];
  /** Empty for an object whose records are only ever appended. */
  key: string[];
  recordFields: RecordFields;
  /** Each record is one document, in the form of `documents.ts`. */
  documents?: true;
}

export function keyColumnsOf({ key, columns }: Pick<ObjectSchema, 'key' | 'columns'>): Column[] {
  return key.map((name) => columns.find((column) => column.name === name)!);
}
