import { hasBit, LogDamaged, Type, widthOf } from '../../../formats/mysql/images.js';
import { type BinlogField, Change } from '../../../model/mysql-rows.js';
import { qualifiedName } from '../../../model/table-names.js';
import { Cursor } from './cursor.js';
import { bodyOf, inflated } from './events.js';

/** A table as it was when the rows that follow were written. */
export interface TableMap {
  name: string;
  /** Undefined if a column has a type that cannot be read. */
  layout?: Layout;
}

export interface Layout {
  fields: BinlogField[];
  widths: Int8Array;
  /** Logged only under `binlog_row_metadata = FULL`. */
  names?: string[];
}

const COLUMN_NAMES = 4;

/** Within a statement, its events name a table by this number. */
export const tableIdOf = (event: Buffer): number => bodyOf(event).number(6);

export function tableMapOf(event: Buffer): TableMap {
  const body = bodyOf(event);
  body.skip(8);
  const readName = (): string => body.text(body.number(1) + 1).slice(0, -1);
  const name = qualifiedName({ schema: readName(), name: readName() });
  const types = body.take(body.packed());
  const metadata = new Cursor(body.take(body.packed()));
  const fields: BinlogField[] = [];
  for (const type of types) {
    fields.push(fieldOf(type, metadata));
    if (widthOf(fields.at(-1)!) === undefined) return { name };
  }
  body.skip(Math.ceil(types.length / 8));
  const layout: Layout = { fields, widths: Int8Array.from(fields, (field) => widthOf(field)!) };
  while (!body.isAtEnd) {
    const kind = body.number(1);
    const value = new Cursor(body.take(body.packed()));
    if (kind === COLUMN_NAMES) layout.names = fields.map(() => value.text(value.packed()));
  }
  return { name, layout };
}

function fieldOf(type: number, metadata: Cursor): BinlogField {
  switch (type) {
    case Type.Varchar:
    case Type.CompressedVarchar:
      return { type, size: metadata.number(2) };
    case Type.Decimal:
      return { type, size: metadata.number(1), scale: metadata.number(1) };
    case Type.Bit:
      return { type, size: metadata.number(1) + 8 * metadata.number(1) };
    case Type.Char: {
      // The real type comes first, and two of its bits hold the top of the length, inverted.
      const real = metadata.number(1);
      return { type: real | 0x30, size: metadata.number(1) | ((~real & 0x30) << 4) };
    }
    default:
      return { type, size: type === Type.Float || type === Type.Double || type > Type.Bit ? metadata.number(1) : 0 };
  }
}

export interface RowsKind {
  change: Change;
  /** MySQL's second version of these events has a part of variable length in its header. */
  hasExtra?: boolean;
  isCompressed?: boolean;
  /** A JSON column of a new image may hold only what was changed in it. */
  hasJsonDiffs?: boolean;
}

const kinds = (first: number, kind: Omit<RowsKind, 'change'>): [number, RowsKind][] =>
  Object.values(Change).map((change) => [first + change, { ...kind, change }]);

/** By the type of event. */
export const ROWS_EVENTS = new Map([
  ...kinds(23, {}),
  ...kinds(30, { hasExtra: true }),
  [39, { change: Change.Update, hasExtra: true, hasJsonDiffs: true }],
  ...kinds(166, { isCompressed: true }),
  ...kinds(169, { hasExtra: true, isCompressed: true }),
]);

export interface RowsEvent extends RowsKind {
  /** InnoDB may have carried these changes on to other tables, unlogged. */
  cascades: boolean;
  /** For each image of a row: which columns it has. Undefined if it has all. */
  present: (boolean[] | undefined)[];
  /** Undefined if they are too large to hold. */
  images: Buffer | undefined;
}

/** From 9.6 on, MySQL carries out cascades itself, and logs their rows. */
const Flag = { NoForeignKeyChecks: 2, CascadesLogged: 16 };

export function rowsEventOf(event: Buffer, kind: RowsKind, { fields }: Layout): RowsEvent {
  const body = bodyOf(event);
  body.skip(6);
  const cascades = (body.number(2) & (Flag.NoForeignKeyChecks | (kind.hasExtra ? Flag.CascadesLogged : 0))) === 0;
  if (kind.hasExtra) body.skip(body.number(2) - 2);
  if (body.packed() !== fields.length) throw new LogDamaged('has other columns than its table map');
  const readPresent = (): boolean[] | undefined => {
    const bits = body.skip(Math.ceil(fields.length / 8));
    const has = (_: unknown, cell: number): boolean => hasBit(event, bits, cell);
    return fields.every(has) ? undefined : fields.map(has);
  };
  const present = kind.change === Change.Update ? [readPresent(), readPresent()] : [readPresent()];
  return { ...kind, cascades, present, images: kind.isCompressed ? inflated(body) : body.take() };
}
