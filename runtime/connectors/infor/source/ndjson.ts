import { isUtf8 } from 'node:buffer';
import { eachProperty, skipSpace, textOf, unquote } from '../../../formats/decode/json-scan.js';
import { isObject } from '../../../formats/decode/json.js';
import { microsOf } from '../../../formats/encode/instants.js';
import { Stalled } from '../../../model/errors.js';
import type { Column } from '../../../model/schema.js';
import { blocksOf } from '../client/lines.js';

const NOT_BLANK = /[!-\xff]/;
const PLAIN_VALUE = /^("?)([\w:.+-]+)\1[,}]/;

export interface Block {
  /** Each is one JSON object and a newline, with a character for each byte. That costs far less than a buffer each. */
  lines: string[];
  /** The columns that a header names. */
  columns?: Column[];
}

export function unreadable(id: string, cause: string): Stalled {
  return new Stalled(
    'UnreadableObject',
    `The data object ${id} ${cause}. Mark it as corrupt in the Data Lake, or leave it out with filter: dl_id ne '${id}'.`,
  );
}

/** Checks each line here, so that an error can name its data object and holds up no other table. */
export async function* ndjsonBlocks(chunks: AsyncIterable<Buffer>, id: string): AsyncGenerator<Block> {
  let number = 0;
  for await (const block of blocksOf(chunks, `The data object ${id}`)) {
    if (!isUtf8(block)) throw unreadable(id, 'is not UTF-8');
    const text = block.toString('latin1');
    const lines: string[] = [];
    for (let start = 0, end; start < text.length; start = end) {
      end = text.indexOf('\n', start) + 1 || text.length;
      const line = text.slice(start, end);
      number++;
      if (!NOT_BLANK.test(line)) continue;
      if (!isObject(line)) throw unreadable(id, `is not newline-delimited JSON: line ${number} is no object`);
      lines.push(line);
    }
    yield { lines };
  }
}

/** Passes blocks on, and throws for a record that has no valid variation in `property`. */
export async function* ranked(blocks: AsyncIterable<Block>, id: string, property: string): AsyncGenerator<Block> {
  const label = Buffer.from(`${JSON.stringify(property)}:`).toString('latin1');
  // A flat and compact record, as most are, need not be taken apart.
  const plainValueIn = (line: string): string | undefined => {
    const at = line.lastIndexOf(label) + label.length;
    if (at < label.length || line.includes('{', 1)) return undefined;
    return PLAIN_VALUE.exec(line.slice(at))?.[2];
  };
  let number = 0;
  for await (const block of blocks) {
    for (const line of block.lines) {
      number++;
      if (isVariation(plainValueIn(line) ?? valueIn(Buffer.from(line, 'latin1'), property))) continue;
      throw unreadable(id, `has no 64-bit integer or datetime for the variation ${property} in record ${number}`);
    }
    yield block;
  }
}

function valueIn(line: Buffer, property: string): string {
  let value = '';
  eachProperty(line, skipSpace(line, 0), (nameStart, nameEnd, start, end) => {
    if (unquote(line.toString('utf8', nameStart, nameEnd)) === property)
      value = textOf(line.toString('utf8', start, end));
  });
  return value;
}

function isVariation(text: string): boolean {
  if (/^\d{1,18}$/.test(text)) return true;
  const value = /^-?\d{1,19}$/.test(text) ? BigInt(text) : microsOf(text);
  return value !== undefined && value === BigInt.asIntN(64, value);
}
