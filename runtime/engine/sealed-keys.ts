import { parse, stringify } from 'lossless-json';
import { Pseudonyms } from '../formats/records/pseudonyms.js';
import type { Json } from '../model/schema.js';
import { ChunksVoid, type Loader, type SourceTable } from '../model/source.js';
import type { TablePlan } from '../transform/job.js';
import { hasHashedKey } from '../transform/plan.js';
import { Flow } from './flow.js';

// The store must not hold a hashed key in the clear, but reading a row again needs it. So it is stored encrypted.

/** The source's loader. A chunk may hold a key, so chunks are encrypted for tables whose key is hashed. */
export async function loaderOf(flow: Flow): Promise<Loader> {
  const loader = (await flow.source()).loader as Loader;
  if (flow.traits.source.compares) return (await import('./snapshots/loader.js')).inspecting(flow, loader);
  const sealerOf = async (table: SourceTable): Promise<Pseudonyms | undefined> => {
    const { schema, hashKey } = await flow.plan(table);
    return hasHashedKey(schema) ? new Pseudonyms(hashKey!) : undefined;
  };
  return {
    fetch: loader.fetch?.bind(loader),
    async split(table, signal) {
      const [sealer, { chunks, estimatedRows }] = [await sealerOf(table), await loader.split(table, signal)];
      return { chunks: sealer ? chunks.map((chunk) => sealer.seal(JSON.stringify(chunk))) : chunks, estimatedRows };
    },
    async *read(table, chunk, signal) {
      const sealer = await sealerOf(table);
      if (!sealer) return yield* loader.read(table, chunk, signal);
      const opened = typeof chunk === 'string' ? sealer.unseal(chunk) : undefined;
      if (opened === undefined) throw new ChunksVoid();
      for await (const { rows, rest } of loader.read(table, JSON.parse(opened) as Json, signal))
        yield { rows, rest: rest === undefined ? rest : sealer.seal(JSON.stringify(rest)) };
    },
  };
}

/** How many keys to give `Loader.fetch`. For a compared table each call is a whole read. */
export const keysAtOnce = ({ traits }: Flow): number => (traits.source.compares ? 100_000 : 1000);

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
