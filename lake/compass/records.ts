import { pipeline } from 'node:stream';
import { parse, type Options } from 'csv-parse';
import { inflating, NEWLINE } from '../content.js';
import { propertiesOf, type Definition } from '../store/catalog.js';
import { Marker, STRING_MARK } from './marker.js';

/** Lines of the form `{"o":<index of the data object>,"r":<the marked record>}`. */
export function markedRecords(payload: Buffer, index: number, definition: Definition): AsyncIterable<Buffer | string> {
  const opening = `{"o":${index},"r":`;
  return definition.type === 'DSV' ? fromDelimited(payload, opening, definition) : fromNdjson(payload, opening);
}

async function* fromDelimited(payload: Buffer, opening: string, { schema }: Definition): AsyncGenerator<string> {
  const { separator = ',', enclosingCharacter = '"', skipLines = 0, headerLine = 0 } = schema.dialect ?? {};
  const options: Options = {
    bom: true,
    delimiter: separator,
    quote: enclosingCharacter,
    escape: enclosingCharacter,
    record_delimiter: ['\r\n', '\n', '\r'],
    from_line: Math.max(skipLines, headerLine) + 1,
    skip_empty_lines: true,
    relax_column_count_less: true,
    columns: propertiesOf(schema).map(({ name }) => name),
    cast: (value, { quoting }) => (value || quoting ? STRING_MARK + value : null),
  };
  // A fault of either stream surfaces in the loop.
  const records = pipeline(inflating(payload), parse(options), () => {});
  for await (const record of records) yield `${opening}${JSON.stringify(record)}}\n`;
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
