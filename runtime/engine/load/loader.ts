import { Pseudonyms } from '../../formats/records/pseudonyms.js';
import type { Json } from '../../model/schema.js';
import { ChunksVoid, type Loader, type SourceTable } from '../../model/source.js';
import { hasHashedKey } from '../../transform/plan.js';
import type { Flow } from '../flow.js';

/** The source's loader. A chunk may hold a key, so chunks are encrypted for tables whose key is hashed. */
export async function loaderOf(flow: Flow): Promise<Loader> {
  const loader = (await flow.source()).loader as Loader;
  if (flow.traits.source.compares) return (await import('../snapshots/loader.js')).inspecting(flow, loader);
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
