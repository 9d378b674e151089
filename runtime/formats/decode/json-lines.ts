import { NEWLINE, NINE, SPACE, ZERO } from '../ascii.js';
import { microsOf } from '../encode/instants.js';
import { Literal } from '../encode/output.js';
import { inWorkspace } from '../workspace/workspace.js';
import { eachProperty, skipSpace, textOf, unquote } from './json-scan.js';

/** With no more digits than this, a number fits in 64 bits. */
const SAFE_DIGITS = 18;

/** The lines up to the first flaw, that one included, and how many of them are objects. */
export interface Tally {
  lines: number;
  records: number;
  flaw?: 'NoObject' | 'NoVariation';
}

export const isBlank = (line: Buffer): boolean => line.every((byte) => byte <= SPACE);

/** The number that an integer or a datetime ranks by. It may not fit in 64 bits. */
export const rankOf = (text: string): bigint | undefined => (/^-?\d{1,19}$/.test(text) ? BigInt(text) : microsOf(text));

export const fitsVariation = (rank: bigint | undefined): rank is bigint =>
  rank !== undefined && rank === BigInt.asIntN(64, rank);

/** Checks that each line of UTF-8 is blank or a JSON object, with a valid variation in the property if one is named. */
export function tallyOf(ndjson: Buffer, variation?: string): Tally {
  return inWorkspace({ text: [ndjson], columns: 1 }, (space) => {
    const { routines, results } = space;
    const table = space.table([{ label: new Literal(`${JSON.stringify(variation ?? '')}:`) }]);
    const tally: Tally = { lines: 0, records: 0 };
    for (let start = 0, end; start < ndjson.length; start = end) {
      tally.lines++;
      end = routines.endOfFlatObject(table, start, ndjson.length) + 1;
      const isFlat = end > 1 && ndjson[end - 1] === NEWLINE;
      if (!isFlat) {
        end = ndjson.indexOf(NEWLINE, start) + 1 || ndjson.length;
        if (isBlank(ndjson.subarray(start, end))) continue;
        if (!isObject(ndjson.toString('utf8', start, end))) return { ...tally, flaw: 'NoObject' };
      }
      tally.records++;
      if (variation === undefined) continue;
      const isFound = isFlat && results[1]! > 0;
      if (isFound && isSafeInteger(ndjson, results[0]!, results[1]!)) continue;
      const json = isFound ? ndjson.toString('utf8', results[0], results[1]) : valueIn(ndjson, start, variation);
      if (!fitsVariation(rankOf(textOf(json)))) return { ...tally, flaw: 'NoVariation' };
    }
    return tally;
  });
}

function isObject(line: string): boolean {
  try {
    const value: unknown = JSON.parse(line);
    return typeof value === 'object' && value !== null && !Array.isArray(value);
  } catch {
    return false;
  }
}

function isSafeInteger(bytes: Buffer, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (bytes[at]! < ZERO || bytes[at]! > NINE) return false;
  return end - start <= SAFE_DIGITS;
}

function valueIn(bytes: Buffer, from: number, property: string): string {
  let json = '';
  eachProperty(bytes, skipSpace(bytes, from), (nameStart, nameEnd, start, end) => {
    if (unquote(bytes.toString('utf8', nameStart, nameEnd)) === property) json = bytes.toString('utf8', start, end);
  });
  return json;
}
