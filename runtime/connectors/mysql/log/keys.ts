import { NULL_CELL } from '../../../formats/decode/cells.js';
import { decodeUtf8 } from '../../../formats/flaws.js';
import { ABSENT_CELL, type Image, Type } from '../../../formats/mysql/images.js';
import { Line } from '../../../formats/mysql/line.js';
import { bytesIn, flawOf } from '../../../formats/mysql/result.js';
import { binlogWriter, padded } from '../../../formats/mysql/values.js';
import { slices } from '../../../model/lists.js';
import type { Rows, SourceTable } from '../../../model/source.js';
import type { MysqlSession } from '../connection/index.js';
import { TableRows } from '../tables/rows.js';
import { memoOf, type Shape } from './shape.js';

/** A part of a key as text, or as bytes that only the server can turn into text. */
type Part = string | { hex: string; charset: string } | { hex: string; cast: string };

export type LoggedKey = Part[];

const KEYS_AT_A_TIME = 1000;

/** Takes keys from the images of rows that must be read again from their table. */
export class KeyReader {
  private readonly line = new Line(0);

  constructor(private readonly shape: Shape) {}

  /** Undefined if the log does not tell the key. What `image` leaves out is unchanged, and is taken from `before`. */
  keyOf(image: Image, before: Image): LoggedKey | undefined {
    const parts = this.shape.keyCells.map((cell) =>
      this.partOf(image.starts[cell] === ABSENT_CELL ? before : image, cell),
    );
    return parts.every((part) => part !== undefined) ? parts : undefined;
  }

  private partOf(image: Image, cell: number): Part | undefined {
    const { table, fields, needs } = this.shape;
    const [column, field] = [table.columns[cell]!, fields[cell]!];
    const [start, end] = [image.starts[cell]!, image.ends[cell]!];
    if (start === ABSENT_CELL || start === NULL_CELL || field.type === Type.Geometry) return undefined;
    const needsServer = needs.some((each) => each.cell === cell);
    const isLabel = field.type === Type.Enum || field.type === Type.Set;
    const charset = memoOf(table).charsets[cell];
    if (needsServer && charset && !isLabel) return { hex: bytesIn(image, cell)!.toString('hex'), charset };
    const [cast] = /^inet[46]/.exec(column.native!.type) ?? [];
    if (cast) return { hex: padded(image.input.bytes, start, end, field.size).toString('hex'), cast };

    const { line } = this;
    line.length = 0;
    binlogWriter(column, field)(line, image.input, start, end);
    const text = decodeUtf8(line.bytes.subarray(0, line.length));
    if (isLabel && needsServer && (charset === 'binary' || text.includes('?'))) return undefined;
    return column.type === 'boolean' ? String(text === '1') : text;
  }
}

/** A delete for each of these keys that no row has now, and then the rows of the others. */
export async function* refetch(session: MysqlSession, table: SourceTable, logged: LoggedKey[]): AsyncGenerator<Rows> {
  const rows = new TableRows(session, table, KEYS_AT_A_TIME);
  const keys: string[][] = [];
  const exact: string[][] = [];
  for (const some of slices(logged, 200)) {
    const printed = await print(session, some);
    for (const key of some) {
      const textOf = (part: Part): string => (typeof part === 'string' ? part : printed.get(part)!.text);
      const exactOf = (part: Part): string =>
        typeof part === 'string' ? part : (printed.get(part)!.exact ?? textOf(part));
      keys.push(key.map(textOf));
      if (key.some((part) => exactOf(part) !== textOf(part))) exact.push(key.map(exactOf));
    }
  }
  yield* rows.changes(keys);
  yield* rows.find(exact);
}

/** Some character sets have two codes for one character. Such text does not find its row, so `exact` keeps the bytes. */
async function print(session: MysqlSession, keys: LoggedKey[]): Promise<Map<Part, { text: string; exact?: string }>> {
  const parts = keys.flat().filter((part) => typeof part !== 'string');
  if (parts.length === 0) return new Map();
  const selects = parts.map((part, index) => {
    if ('cast' in part) return `SELECT ${index}, CONVERT(CAST(x'${part.hex}' AS ${part.cast}) USING utf8mb4), NULL`;
    const text = `CONVERT(_${part.charset} x'${part.hex}' USING utf8mb4)`;
    return `SELECT ${index}, ${text}, HEX(CONVERT(${text} USING ${part.charset}))`;
  });
  const rows = await session.query<[string, string, string | null]>(selects.join(' UNION ALL '));
  return new Map(
    rows.map(([index, text, back]) => {
      const part = parts[Number(index)]!;
      const isChanged = back !== null && back.toLowerCase() !== part.hex;
      return [part, { text, exact: isChanged ? flawOf(Buffer.from(part.hex)) : undefined }];
    }),
  );
}
