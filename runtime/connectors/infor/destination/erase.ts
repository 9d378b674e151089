import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { pieceOf } from '../../../formats/deflate/piece.js';
import { editLines } from '../../../formats/records/properties.js';
import type { Erasure } from '../../../model/erasure.js';
import { Transient } from '../../../model/errors.js';
import { Payload, type Piece } from '../../../model/payload.js';
import type { ObjectSchema } from '../../../model/schema.js';
import type { BatchIngestion } from '../client/batch-ingestion.js';
import { named, type Retrieval } from '../client/retrieval.js';

const LOOK_MS = 500;
/** How long a replacement may take to show before the erasure gives up, leaving its original. */
const PATIENCE_MS = 15 * 60_000;

/** A data object after an edit, and the digest of its records. */
interface Edited {
  payload: Payload;
  touched: number;
  digest: string;
}

/**
 * A data object cannot be changed, so an edited copy is stored and the original is purged once the copy is readable.
 * A copy left by an interrupted erasure is recognised by its content, and is not stored again.
 */
export async function eraseFromLake(
  { retrieval, batch }: { retrieval: Retrieval; batch: BatchIngestion },
  schema: ObjectSchema,
  { edit, isTrial }: Pick<Erasure, 'edit' | 'isTrial'>,
  signal: AbortSignal,
): Promise<number> {
  const edited = async (id: string, keepsRecords = false): Promise<Edited> => {
    const [pieces, digest] = [[] as Piece[], createHash('sha256')];
    let touched = 0;
    for await (const block of retrieval.lines(id, signal)) {
      const { lines, records, touched: more } = editLines(block, edit);
      if (keepsRecords && records > 0) pieces.push(pieceOf(lines, records));
      digest.update(lines);
      touched += more;
    }
    return { payload: new Payload(pieces), touched, digest: digest.digest('hex') };
  };
  const seen = new Set<string>();
  const clean = new Set([createHash('sha256').digest('hex')]);
  const tainted = new Map<string, string>();
  let count = 0;
  const inspectNewObjects = async (): Promise<void> => {
    for await (const page of retrieval.list([named(schema.object)], 0, signal)) {
      for (const { id } of page.filter((object) => !seen.has(object.id))) {
        const { touched, digest } = await edited(id);
        seen.add(id);
        count += touched;
        if (touched > 0) tainted.set(id, digest);
        else clean.add(digest);
      }
    }
  };

  await inspectNewObjects();
  const sent = new Set<string>();
  for (const deadline = performance.now() + PATIENCE_MS; !isTrial && tainted.size > 0;) {
    for (const [id, digest] of tainted) {
      if (clean.has(digest) || sent.has(digest)) continue;
      await batch.send({ schema, payload: (await edited(id, true)).payload, sealedAt: new Date() }, signal);
      sent.add(digest);
    }
    await inspectNewObjects();
    const replaced = [...tainted.keys()].filter((id) => clean.has(tainted.get(id)!));
    await retrieval.purge(replaced, signal);
    for (const id of replaced) tainted.delete(id);
    if (replaced.length > 0) continue;
    if (performance.now() > deadline)
      throw new Transient('NotVisible', 'The Data Lake does not show the replacements yet. Run the erasure again.');
    await sleep(LOOK_MS, undefined, { signal });
  }
  return count;
}
