import { highestAmong } from '../formats/records/variations.js';
import type { Part, ReadBack } from '../model/destination.js';
import { digest } from '../model/digest.js';
import type { ObjectSchema } from '../model/schema.js';
import { knownParts } from '../store/parts.js';
import type { Flow } from './flow.js';

/** As `ReadBack.highestVariation`, without reading the parts that a verification has read. */
export async function highestIn(
  { flow, readBack, signal }: { flow: Flow; readBack: ReadBack; signal: AbortSignal },
  schema: ObjectSchema,
  since?: number,
): Promise<number> {
  const known = readBack.parts && (await knownParts(flow.db, { flow: flow.name, object: schema.object }));
  if (!known?.size) return readBack.highestVariation(schema, signal, since);
  let highest = 0;
  for await (const [id, part] of identified(flow, schema, readBack.parts!(schema, signal, since)))
    highest = Math.max(highest, Number(known.get(id)?.highest ?? (await highestAmong(part.read(), schema))));
  return highest;
}

/** Each part with its id in the store. */
export async function* identified(
  flow: Flow,
  schema: ObjectSchema,
  parts: AsyncIterable<Part>,
): AsyncGenerator<[string, Part]> {
  const { address } = await flow.destination();
  for await (const part of parts) yield [digest(address, schema.recordFields.variation, part.id), part];
}
