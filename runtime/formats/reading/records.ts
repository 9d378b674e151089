import { MAX_COLUMNS, MAX_RECORD_BYTES } from '../../model/limits.js';

/** What a value is written in, if it is not plain text. A `number` has a decimal point, whatever the file's text has. */
export type Form = 'json' | 'number' | undefined;

/** One row as a file has it. */
export interface FileRecord {
  line: number;
  /** Undefined for a cell that belongs to no column. */
  names: (string | undefined)[];
  /** An empty one is null. */
  values: string[];
  forms?: Form[];
  /** How many rules of dashes were skipped above it. */
  rules?: number;
}

/** What the manifest says about how to read a file. */
export interface Reading {
  /** The key and the declared columns. */
  expected: string[];
  key?: string[];
  columns?: { name: string }[];
  /** The columns that transforms exclude or hash, and all that they name. */
  transformed?: { hidden: string[]; named: string[] };
  encoding?: string;
  delimiter?: string;
  quote?: string;
  header?: boolean;
  totalRow?: boolean;
  sheet?: string;
  rowPath?: string;
}

/** Why a file cannot be taken. It names places and columns, never a value. */
export class Flaw extends Error {
  constructor(
    readonly line: number | undefined,
    cause: string,
  ) {
    super(cause);
  }
}

/** Leaves room in a record for its names and record fields. */
export const MAX_ROW_BYTES = MAX_RECORD_BYTES - 2 ** 20;

export const oversized = (line: number): Flaw =>
  new Flaw(line, `the row is larger than ${MAX_ROW_BYTES / 2 ** 20} MiB, or a quote is never closed`);

export const tooWide = (line: number): Flaw => new Flaw(line, `the object would have more than ${MAX_COLUMNS} columns`);

export const isBlank = (cell: string): boolean => cell.trim() === '';

/** Builds nothing, since the text may be a row of many megabytes. */
export function occurrences(text: string, part: string): number {
  let count = 0;
  for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + part.length)) count++;
  return count;
}

export const lineBreaksIn = (text: string): number =>
  occurrences(text, '\n') + occurrences(text, '\r') - occurrences(text, '\r\n');

/** A name in a form for comparing: in lower case, and with spaces and underscores made alike. */
export function foldName(name: string): string {
  return name.normalize().trim().toLowerCase().replaceAll(/[\s_]/g, '_');
}

export const isAmong = (name: string, names: string[] = []): boolean =>
  names.some((other) => foldName(other) === foldName(name));

/** Returns the `name` of a further column that comes from `base`. Throws if it would get past what holds `base` back. */
export function derivedName(base: string, name: string, line: number, { transformed }: Reading): string {
  if (!isAmong(base, transformed?.hidden) || isAmong(name, transformed?.named)) return name;
  throw new Flaw(
    line,
    `${base} is held back, and the file has more of it, as ${name}. Add that to excludeColumns, hashColumns or publishColumns`,
  );
}
