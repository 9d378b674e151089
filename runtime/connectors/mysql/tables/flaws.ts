import { sizeLimitSql } from '../../../model/limits.js';
import type { SourceColumn, SourceTable } from '../../../model/source.js';
import { type MysqlSession, quoteName } from '../connection/index.js';
import { GEOMETRY, selected } from './values.js';

// The server does not fail on a value that it cannot send. It puts a question mark for a character that Unicode lacks,
// and NULL for a result beyond max_allowed_packet. So each column that may hold such a value is selected with a note.

export interface ReadColumn extends SourceColumn {
  /** Selected in place of the column. */
  sql?: string;
  /** Set only if it has characters that Unicode lacks. */
  charset?: string;
}

const WITHIN_UNICODE = /^(utf|ucs2$|latin1$|binary$)/;
const MAY_BE_HUGE = /^(long|json)/;
/** Well-known text is never this many times longer than the stored shape. */
const MOST_GROWTH = 8;

export async function withCharsets(
  session: MysqlSession,
  { columns }: SourceTable,
  from: string,
): Promise<ReadColumn[]> {
  const texts = columns.filter(({ native, excluded }) => !excluded && /^(\w*char|\w*text)\b/.test(native!.type));
  if (texts.length === 0) return columns;
  const list = texts.map(({ name }) => `CHARSET(MAX(${quoteName(name)}))`);
  const [charsets] = await session.query<string[]>(`SELECT ${list.join(', ')} ${from} WHERE FALSE`);
  return columns.map((column) => {
    const charset = charsets![texts.indexOf(column)];
    return charset === undefined || WITHIN_UNICODE.test(charset) ? column : { ...column, charset };
  });
}

/** The columns, and then a note for each place in `noted`. */
export function selectList(columns: ReadColumn[], key: string[]): { list: string[]; noted: number[] } {
  const isLarge = ({ native, excluded }: ReadColumn): boolean =>
    !excluded && (MAY_BE_HUGE.test(native!.type) || GEOMETRY.test(native!.type));
  const sizeOf = ({ name }: ReadColumn): string => `LENGTH(${quoteName(name)})`;
  const limit = sizeLimitSql(columns.filter(isLarge).map(sizeOf));
  const parts = columns.map((column) => {
    const value = column.sql ?? (column.excluded ? 'NULL' : selected(column));
    const tooLarge = isLarge(column) && `${sizeOf(column)} > ${limit}`;
    const cases = [...(tooLarge ? [`WHEN ${tooLarge} THEN ''`] : []), ...unsendable(column, key.includes(column.name))];
    return {
      value: tooLarge ? `IF(${tooLarge}, NULL, ${value})` : value,
      note: cases.length > 0 ? `CASE ${cases.join(' ')} END` : undefined,
    };
  });
  return {
    list: [...parts.map(({ value }) => value), ...parts.flatMap(({ note }) => note ?? [])],
    noted: parts.flatMap(({ note }, place) => (note ? place : [])),
  };
}

/** The CASE branches that detect a value which the server cannot send. Only a key needs its real bytes. */
function unsendable(column: ReadColumn, isKey: boolean): string[] {
  const name = quoteName(column.name);
  if (column.excluded) return [];
  if (GEOMETRY.test(column.native!.type)) {
    return [`WHEN LENGTH(${name}) * ${MOST_GROWTH} > @@max_allowed_packet AND ${selected(column)} IS NULL THEN ''`];
  }
  if (!column.charset) return [];
  const withoutMarks = (text: string): string => `CHAR_LENGTH(REPLACE(${text}, '?', ''))`;
  const lost = `${withoutMarks(name)} - ${withoutMarks(`CONVERT(${name} USING utf8mb4)`)}`;
  return [
    `WHEN ${name} IS NULL OR ${lost} = 0 THEN NULL`,
    `WHEN ${lost} IS NULL THEN ''`,
    `ELSE ${isKey ? `HEX(${name})` : "'FF'"}`,
  ];
}
