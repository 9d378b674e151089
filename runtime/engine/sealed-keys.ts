import { parse, stringify } from 'lossless-json';
import { Pseudonyms } from '../formats/records/pseudonyms.js';
import type { SourceTable } from '../model/source.js';
import type { TablePlan } from '../transform/job.js';

// The store must not hold a hashed key in the clear, but reading a row again needs it. So it is stored encrypted.

/** Decrypts a record's sealed values into a JSON object. Undefined if the flow now has another hash key. */
export function unsealed({ hashKey }: TablePlan, sealed: string): string | undefined {
  return hashKey === undefined ? undefined : new Pseudonyms(hashKey).unseal(sealed);
}

/** A row's key as `Loader.fetch` takes it, from a JSON object under the source's names. */
export function keyIn(table: SourceTable, json: string): string[] {
  const record = parse(json) as Record<string, unknown>;
  return table.key.map((name) => keyText(record[name]));
}

export const keyText = (value: unknown): string => (typeof value === 'string' ? value : stringify(value)!);
