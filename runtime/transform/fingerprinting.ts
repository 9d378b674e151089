import { type Fingerprint, Fingerprints } from '../formats/fingerprints/fingerprints.js';
import { pack, type Packed } from '../formats/fingerprints/packed.js';
import { bufferOf } from '../model/payload.js';
import type { ObjectSchema } from '../model/schema.js';

export interface Lines {
  schema: ObjectSchema;
  ndjson: Uint8Array;
  /** The same records as the destination would give them back, if that differs. */
  asStored?: Uint8Array;
  /** The records carry their clear keys, sealed. */
  hasSealedKeys?: boolean;
}

export interface Fingerprinted {
  rows: Packed;
  deletes: Packed;
}

export function fingerprint({ schema, ndjson, asStored, hasSealedKeys }: Lines): Fingerprinted {
  const sent = new Fingerprints(schema, hasSealedKeys).of(bufferOf(ndjson));
  const deletes: Fingerprint[] = [];
  function* rows(): Generator<Fingerprint> {
    const stored = asStored && new Fingerprints(schema).of(bufferOf(asStored));
    for (const each of sent) {
      const { spelledKey: sourceKey, sealedKey } = each;
      const found = stored ? { ...(stored.next().value as Fingerprint), sourceKey, sealedKey } : each;
      if (found.hash === null) deletes.push(found);
      else yield found;
    }
  }
  return { rows: pack(rows()), deletes: pack(deletes) };
}
