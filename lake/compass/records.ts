import { pipeline } from 'node:stream';
import { parse, type Options } from 'csv-parse';
import { inflating, NEWLINE } from '../model/content.js';
import { type Definition, propertiesOf } from '../store/catalog.js';
import { Marker, STRING_MARK } from './marker.js';
import { folded } from '../model/sql.js';

/** Lines of the form `{"o":<sequence of the data object>,"r":<the marked record>}`. */
export function markedRecords(
  payload: Buffer,
  sequence: number,
  definition: Definition,
): AsyncIterable<Buffer | string> {
  const opening = `{"o":${sequence},"r":`;
  return definition.type === 'DSV' ? fromDelimited(payload, opening, definition) : fromNdjson(payload, opening);
}

async function* fromDelimited(payload: Buffer, opening: string, { schema }: Definition): AsyncGenerator<string> {
  const { separator = ',', enclosingCharacter = '"', skipLines = 0, headerLine = 0 } = schema.dialect ?? {};
  const names = propertiesOf(schema).map(({ name }) => name);
  const options: Options = {
    bom: true,
    delimiter: separator,
    quote: enclosingCharacter,
    escape: enclosingCharacter,
    record_delimiter: ['\r\n', '\n', '\r'],
    skip_empty_lines: true,
    skip_records_with_empty_values: true,
    cast: (value, { header, quoting }) => (header ? value : value || quoting ? STRING_MARK + value : null),
    ...(headerLine > 0
      ? {
          from_line: headerLine,
          from: Math.max(1, skipLines - headerLine + 1),
          columns: (header) => named(header, names),
        }
      : // Objects from before a column was added have shorter rows.
        { from_line: skipLines + 1, columns: names, relax_column_count_less: true }),
  };
  // A fault of either stream surfaces in the loop.
  const records = pipeline(inflating(payload), parse(options), () => {});
  for await (const record of records) yield `${opening}${JSON.stringify(record)}}\n`;
}

/** Columns may be added or left out. Both at once means another separator, a title, or a misspelt name. */
function named(header: string[], properties: string[]): (string | false)[] {
  const columns = header.map((title) => properties.find((name) => folded(name) === folded(title.trim())) ?? false);
  const missing = properties.find((name) => !columns.includes(name));
  const unknown = header.find((title, index) => title && !columns[index]);
  if (!missing || !unknown) return columns;
  throw new Error(
    `its header has "${unknown.slice(0, 80)}" but not "${missing}", so it does not fit the schema's dialect`,
  );
}

async function* fromNdjson(payload: Buffer, opening: string): AsyncGenerator<Buffer> {
  const marker = new Marker(opening);
  let unfinished: Buffer[] = [];
  for await (const chunk of inflating(payload) as AsyncIterable<Buffer>) {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      yield marker.mark(Buffer.concat([...unfinished, chunk.subarray(0, end)]));
      unfinished = [];
    }
    unfinished.push(chunk.subarray(end));
  }
  yield marker.mark(Buffer.concat([...unfinished, Buffer.of(NEWLINE)]));
}
