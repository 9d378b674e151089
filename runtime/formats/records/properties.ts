import type { Edit, Properties } from '../../model/erasure.js';
import { linesOf, Payload } from '../../model/payload.js';
import { eachProperty, skipSpace, unquote } from '../decode/json-scan.js';
import { pieceOf } from '../deflate/piece.js';
import { quote } from '../encode/json.js';

// These functions edit finished records. Values stay JSON text, so that no number passes through a double.

export function propertiesOf(line: Buffer): Properties {
  const properties: Properties = new Map();
  eachProperty(line, skipSpace(line, 0), (nameStart, nameEnd, start, end) => {
    properties.set(unquote(line.toString('utf8', nameStart, nameEnd)), line.toString('utf8', start, end));
  });
  return properties;
}

export function objectOf(properties: Iterable<[string, string]>): string {
  return `{${Array.from(properties, ([name, json]) => `${quote(name)}:${json}`).join()}}`;
}

export interface Edited {
  lines: Buffer;
  records: number;
  /** The records that were changed or removed. */
  touched: number;
}

/** A line that is kept stays as it is, byte for byte. */
export function editLines(ndjson: Buffer, edit: Edit): Edited {
  const kept: Buffer[] = [];
  let touched = 0;
  for (const line of linesOf(ndjson)) {
    const record = propertiesOf(line);
    const fate = edit(record);
    if (fate !== 'Kept') touched++;
    if (fate !== 'Removed') kept.push(fate === 'Kept' ? line : Buffer.from(`${objectOf(record)}\n`));
  }
  return { lines: touched > 0 ? Buffer.concat(kept) : ndjson, records: kept.length, touched };
}

export async function editPayload(payload: Payload, edit: Edit): Promise<{ payload: Payload; touched: number }> {
  const pieces = [];
  let touched = 0;
  for await (const ndjson of payload.ndjson()) {
    const edited = editLines(ndjson, edit);
    if (edited.records > 0) pieces.push(pieceOf(edited.lines, edited.records));
    touched += edited.touched;
  }
  return { payload: new Payload(pieces), touched };
}

export type Renames = [from: string, to: string][];

/** Gives properties other names, all at once. */
export function renaming(names: Renames): Edit {
  return (record) => {
    const values = names.flatMap(([from, to]) => (record.has(from) ? [[to, record.get(from)!] as const] : []));
    for (const [from] of names) record.delete(from);
    for (const [to, json] of values) record.set(to, json);
    return values.length > 0 ? 'Changed' : 'Kept';
  };
}
