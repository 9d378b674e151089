import { fingerprintsOf } from '../formats/fingerprints/fingerprints.js';
import { pack, type Packed, rowsAndDeletesIn, unpack } from '../formats/fingerprints/packed.js';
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
  const sent = fingerprintsOf(ndjson, schema, hasSealedKeys);
  if (!asStored) return rowsAndDeletesIn(sent);
  const stored = unpack(fingerprintsOf(asStored, schema));
  const both = unpack(sent).map(({ spelledKey, sealedKey }, at) => ({
    ...stored[at]!,
    sourceKey: spelledKey,
    sealedKey,
  }));
  return rowsAndDeletesIn(pack(both));
}
