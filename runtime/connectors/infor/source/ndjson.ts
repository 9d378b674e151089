import { isUtf8 } from 'node:buffer';
import { eachProperty, skipSpace, textOf, unquote } from '../../../formats/decode/json-scan.js';
import { isBlank, isObject } from '../../../formats/decode/json.js';
import { microsOf } from '../../../formats/encode/instants.js';
import { Stalled } from '../../../model/errors.js';
import { linesOf } from '../../../model/payload.js';
import type { Column } from '../../../model/schema.js';
import { blocksOf } from '../client/lines.js';

const NOT_BLANK = /[!-\xff]/;
const PLAIN_VALUE = /^("?)([\w:.+-]+)\1[,}]/;

/** Whole lines of NDJSON. */
export interface Lines {
  bytes: Buffer;
  /** The columns that a header names. */
  columns?: Column[];
}

/** Lines that have been checked. */
export interface Block extends Lines {
  /** How many are not blank. */
  count: number;
}

export function unreadable(id: string, cause: string): Stalled {
  return new Stalled(
    'UnreadableObject',
    `The data object ${id} ${cause}. Mark it as corrupt in the Data Lake, or leave it out with filter: dl_id ne '${id}'.`,
  );
}

export async function* ndjsonLines(chunks: AsyncIterable<Buffer>, id: string): AsyncGenerator<Lines> {
  for await (const bytes of blocksOf(chunks, `The data object ${id}`)) yield { bytes };
}

/**
 * Throws for a line that is no JSON object, or has no valid variation in `property`. Checking it here lets the error
 * name its data object, and holds up no other table.
 */
export async function* checked(all: AsyncIterable<Lines>, id: string, property?: string): AsyncGenerator<Block> {
  const isRanked = property === undefined ? undefined : rankTest(property);
  let [number, records] = [0, 0];
  // A function of its own, so that the text is garbage before the next wait. Kept longer, it would cause full collections.
  const countIn = (bytes: Buffer): number => {
    if (!isUtf8(bytes)) throw unreadable(id, 'is not UTF-8');
    const [text, before] = [bytes.toString('latin1'), records];
    for (let start = 0, end; start < text.length; start = end) {
      end = text.indexOf('\n', start) + 1 || text.length;
      const line = text.slice(start, end);
      number++;
      if (!NOT_BLANK.test(line)) continue;
      if (!isObject(line)) throw unreadable(id, `is not newline-delimited JSON: line ${number} is no object`);
      records++;
      if (isRanked?.(line) === false)
        throw unreadable(id, `has no 64-bit integer or datetime for the variation ${property} in record ${records}`);
    }
    return records - before;
  };
  for await (const lines of all) yield { ...lines, count: countIn(lines.bytes) };
}

export function withoutFirst(records: number, block: Block): Block {
  if (records <= 0) return block;
  const rest = [...linesOf(block.bytes)].filter((line) => !isBlank(line)).slice(records);
  return { ...block, bytes: Buffer.concat(rest), count: rest.length };
}

/** The test takes a line that has a character for each byte. */
function rankTest(property: string): (line: string) => boolean {
  const label = Buffer.from(`${JSON.stringify(property)}:`).toString('latin1');
  // A flat and compact record, as most are, need not be taken apart.
  const plainValueIn = (line: string): string | undefined => {
    const at = line.lastIndexOf(label) + label.length;
    if (at < label.length || line.includes('{', 1)) return undefined;
    return PLAIN_VALUE.exec(line.slice(at))?.[2];
  };
  return (line) => isVariation(plainValueIn(line) ?? valueIn(Buffer.from(line, 'latin1'), property));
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
