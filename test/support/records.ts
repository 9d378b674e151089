import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { parse } from 'lossless-json';

/** Numbers are the strings of their digits, so that `12.50` and `9007199254740993` compare exactly. */
export type Row = Record<string, any>;

const FIELDS = { variation: '_variation', timestamp: '_timestamp', deleted: '_deleted' };

export function parseRecords(ndjson: string | Uint8Array): Row[] {
  const lines = Buffer.from(ndjson).toString().split('\n').filter(Boolean);
  return lines.map((line) => parse(line, null, (digits) => digits) as Row);
}

/** The paths of the files that a `files` destination wrote for an object. */
export function filesOf(directory: string, object: string): string[] {
  const folder = join(directory, object);
  if (!existsSync(folder)) return [];
  return readdirSync(folder).flatMap((day) => readdirSync(join(folder, day)).map((name) => join(folder, day, name)));
}

/** Every record of an object's NDJSON files, duplicates and deletes included, in no order. */
export function readRecords(directory: string, object: string): Row[] {
  return filesOf(directory, object).flatMap((path) =>
    parseRecords(path.endsWith('.gz') ? gunzipSync(readFileSync(path)) : readFileSync(path)),
  );
}

/** The highest variation of each key, less the deleted and without the record fields, sorted by key (2 before 10). */
export function currentState(records: Row[], key = ['id'], fields = FIELDS): Row[] {
  const latest = new Map<string, Row>();
  for (const record of records) {
    const id = JSON.stringify(key.map((name) => record[name]));
    const known = latest.get(id);
    if (!known || BigInt(record[fields.variation]) >= BigInt(known[fields.variation])) latest.set(id, record);
  }
  const { compare } = new Intl.Collator('en', { numeric: true });
  const own = Object.values(fields);
  return [...latest]
    .filter(([, record]) => !record[fields.deleted])
    .sort(([left], [right]) => compare(left, right) || (left < right ? -1 : 1))
    .map(([, record]) => Object.fromEntries(Object.entries(record).filter(([name]) => !own.includes(name))));
}

/** The current state of an object in the directory of a `files` destination. */
export function readState(directory: string, object: string, key = ['id'], fields = FIELDS): Row[] {
  return currentState(readRecords(directory, object), key, fields);
}
