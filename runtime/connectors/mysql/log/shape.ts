import { Type } from '../../../formats/mysql/images.js';
import { labelsOf } from '../../../formats/mysql/values.js';
import type { BinlogField } from '../../../model/mysql-rows.js';
import type { SourceColumn, SourceTable } from '../../../model/source.js';
import type { Memo } from '../tables/rows.js';
import { GEOMETRY } from '../tables/values.js';
import type { Layout } from './table-map.js';

/** A table whose changes InnoDB carries on into a published one, without logging what it does there. */
export type Parent = {
  name: string;
  onDelete: boolean;
  /** The places of the columns whose updates cascade. -1 stands for one that the catalog does not show. */
  onUpdate: number[];
};

/** All that reading a table's events depends on, beside its columns. */
export type LogMemo = Memo & {
  charsets: (string | null)[];
  /** The places of columns that are computed when read. */
  virtual: number[];
  /** An index adds columns to the end of its rows, which the catalog does not show. */
  hasHidden: boolean;
  parents: Parent[];
};

export const memoOf = (table: SourceTable): LogMemo => table.memo as LogMemo;

/** By `COLUMN_TYPE`, first match. MariaDB's JSON shows as `longtext`. */
const LOGGED_TYPES: [RegExp, number | undefined][] = [
  [/^(time|datetime).*\/\*/, undefined],
  [/^enum\(/, Type.Enum],
  [/^set\(/, Type.Set],
  [/^var.*COMPRESSED/, Type.CompressedVarchar],
  [/COMPRESSED/, Type.CompressedBlob],
  [/^tinyint/, Type.Tiny],
  [/^smallint/, Type.Short],
  [/^mediumint/, Type.Int24],
  [/^int/, Type.Long],
  [/^bigint/, Type.LongLong],
  [/^float/, Type.Float],
  [/^double/, Type.Double],
  [/^decimal/, Type.Decimal],
  [/^bit/, Type.Bit],
  [/^year/, Type.Year],
  [/^datetime/, Type.Datetime],
  [/^date/, Type.Date],
  [/^timestamp/, Type.Timestamp],
  [/^time/, Type.Time],
  [/^var(char|binary)/, Type.Varchar],
  [/^(char|binary|uuid|inet[46])/, Type.Char],
  [/^\w*(text|blob)/, Type.Blob],
  [/^json/, Type.Json],
  [/^vector/, Type.Vector],
  [GEOMETRY, Type.Geometry],
];

/** Undefined for a type whose form in the log is unknown. */
export const loggedTypeOf = (native: string): number | undefined =>
  LOGGED_TYPES.find(([pattern]) => pattern.test(native))?.[1];

const NOT_ASCII = /^(ucs2|utf16|utf16le|utf32|swe7|filename)$/;

/** When only the server can print a column's value as a load reads it. */
export type Need = 'Never' | 'UnlessAscii' | 'UnlessNull' | 'Always';

/** A table together with a table map that fits it. */
export interface Shape {
  table: SourceTable;
  fields: BinlogField[];
  keyCells: number[];
  needs: { cell: number; need: Need }[];
}

/** Undefined if the rows were written when the table had other columns. */
export function shapeOf(table: SourceTable, { fields, names }: Layout): Shape | undefined {
  const { columns, key } = table;
  const { charsets, hasHidden } = memoOf(table);
  const fits = ({ name, native, precision, scale }: SourceColumn, cell: number): boolean => {
    const field = fields[cell]!;
    const logged = loggedTypeOf(native!.type);
    // MariaDB logs a vector as VARBINARY.
    const hasType = field.type === logged || (logged === Type.Vector && field.type === Type.Varchar);
    const hasDigits = logged !== Type.Decimal || (field.size === precision && field.scale === scale);
    return hasType && hasDigits && (names?.[cell] ?? name) === name;
  };
  if (!(hasHidden ? fields.length >= columns.length : fields.length === columns.length)) return undefined;
  if (!columns.every(fits)) return undefined;
  return {
    table,
    fields: fields.map((field, cell) => (charsets[cell] === 'latin1' ? { ...field, latin1: true } : field)),
    keyCells: key.map((name) => columns.findIndex((column) => column.name === name)),
    needs: columns.map((_, cell) => ({ cell, need: needOf(table, cell) })).filter(({ need }) => need !== 'Never'),
  };
}

function needOf(table: SourceTable, cell: number): Need {
  const { native, excluded } = table.columns[cell]!;
  const charset = memoOf(table).charsets[cell];
  if (excluded) return 'Never';
  if (memoOf(table).virtual.includes(cell)) return 'Always';
  if (/^(enum|set)\(/.test(native!.type)) return hasLostLabels(native!.type, charset!) ? 'UnlessNull' : 'Never';
  if (GEOMETRY.test(native!.type) || /^inet|COMPRESSED/.test(native!.type)) return 'UnlessNull';
  if (!charset || /^(utf8|latin1$|binary$)/.test(charset)) return 'Never';
  return NOT_ASCII.test(charset) ? 'UnlessNull' : 'UnlessAscii';
}

/** The catalog shows a question mark for an emoji, and has no sure way to show bytes. */
function hasLostLabels(native: string, charset: string): boolean {
  if (charset === 'binary') return /[^ -~]|[?\\]|[(,]x'/.test(native);
  return !/^(latin1|utf8mb3|utf8)$/.test(charset) && labelsOf(native).some((label) => label.includes('?'));
}
