// Both compilers read this file.

/** What a column's values are, as far as the routines know them. */
export enum Kind {
  Other,
  Text,
  Json,
  Boolean,
  /** A number that is kept as a whole one, times ten to its scale. */
  Scaled,
  /** A number that keeps its digits. */
  Decimal,
  Float,
  Date,
  Timestamp,
  Instant,
  Uuid,
}

/** How Parquet sorts a type. */
export enum Order {
  Bytes,
  SignedBytes,
  Int32,
  Int64,
  Double,
}

/** A column takes so many bytes in a table: some numbers, and then its label. */
export const COLUMN_BYTES = 128;
export const LABEL_OFFSET = 24;

/** In place of where a cell starts. */
export const NULL_CELL = -1;
export const ABSENT_CELL = -2;

/** The longest text that is deflated at once. */
export const MOST_DEFLATED_BYTES = 1 << 19;
