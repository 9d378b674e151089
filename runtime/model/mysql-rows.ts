/** Rows of a result in MySQL's text protocol, without their packet headers. */
export interface MysqlRows {
  format: 'mysql';
  bytes: Uint8Array;
  /** The cells of each row. The table's columns come first. */
  width: number;
  /** A row ends with a note for each of these columns, which tells of a value that the server could not send. */
  noted: number[];
}

/** A column as a table map of the binary log describes it. */
export interface BinlogField {
  type: number;
  /** The greatest length, the digits of a fraction, or the bytes of a length, as the type needs. */
  size: number;
  /** A decimal's digits after the point. */
  scale?: number;
  /** Its text is in latin1. Other text is taken to be UTF-8. */
  latin1?: boolean;
}

/**
 * Entries of: float64 commit time (epoch microseconds), uint8 `Change`, uint32 length, then that many bytes of whole
 * row images from one event of the binary log. Numbers are little-endian. An update is two images, the old one first.
 */
export interface BinlogRows {
  format: 'binlog';
  bytes: Uint8Array;
  /** One for each cell of an image. The table's columns come first. */
  fields: BinlogField[];
}

export const Change = { Insert: 0, Update: 1, Delete: 2 } as const;
export type Change = (typeof Change)[keyof typeof Change];

export const ENTRY_HEADER_BYTES = 13;
