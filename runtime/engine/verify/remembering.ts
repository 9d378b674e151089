import { bytes } from '../../../crds/index.js';
import { highestVariationIn } from '../../formats/fingerprints/packed.js';
import type { Part, ReadBack } from '../../model/destination.js';
import { digest } from '../../model/digest.js';
import type { ObjectSchema } from '../../model/schema.js';
import { bytesOfParts, dropParts, knownParts, type Place, readPart, savePart } from '../../store/parts.js';
import type { Db, PartRow, TableRow } from '../../store/rows.js';
import { readTable } from '../../store/tables.js';
import { fingerprint } from '../../transform/fingerprinting.js';
import type { Flow } from '../flow.js';
import { identified } from '../parts.js';
import { deflateBlock, fingerprintRecords, inflateBlocks, type Take } from './blocks.js';

/** The share of `state.size` for the parts of all flows. Those beyond it are read each time. */
const STORE_PART = 0.1;
/** A part's fingerprints are held in memory until they are stored. */
const MOST_BYTES = 32_000_000;
const ROW_BYTES = 300;
/** Raise it when a value gets another hash, or blocks are stored otherwise. */
const FORMAT = 2;

interface Reading {
  flow: Flow;
  readBack: ReadBack;
  signal: AbortSignal;
  onSaved?: () => void;
}

interface Wanted {
  row: TableRow;
  schema: ObjectSchema;
  shapes: ObjectSchema[];
}

/**
 * Gives `take` the fingerprints of all that the destination holds of an object. Those of a part that was read before come
 * from the store. The parts are listed anew each time, so one that is gone, or no longer counts, gives nothing.
 */
export async function fingerprintObject(reading: Reading, { row, schema, shapes }: Wanted, take: Take): Promise<void> {
  const { flow, readBack, signal, onSaved } = reading;
  if (!readBack.parts) return fingerprintRecords(reading, shapes, (stop) => readBack.records(schema, stop), take);
  const place = { flow: flow.name, object: schema.object };
  const basis = digest(FORMAT, shapes.map(basisOf));
  const unlisted = await currentParts(flow, place, basis);
  let room = roomOf(flow) - (await bytesOfParts(flow.db, flow.name));

  for await (const [id, part] of identified(flow, schema, readBack.parts(schema, signal))) {
    signal.throwIfAborted();
    const known = unlisted.delete(id) && (await readPart(flow.db, { ...place, id, basis }));
    if (known) {
      for await (const block of inflateBlocks(known)) await take(block);
      continue;
    }
    const found = await download(reading, shapes, { part, mostBytes: Math.min(room, MOST_BYTES) }, take);
    if (!found) continue;
    room -= found.bytes;
    await write(flow, async (tx) => {
      // An erasure since the reading began may have removed some of these keys.
      if ((await readTable(tx, flow.name, row.name))?.asked === row.asked)
        await savePart(tx, { ...place, table: row.name, id, basis, ...found });
    });
    onSaved?.();
  }
  if (unlisted.size > 0) await write(flow, (tx) => dropParts(tx, place, [...unlisted]));
}

/** Returns what to store of the part, unless that is too large. */
async function download(
  reading: Reading,
  shapes: ObjectSchema[],
  { part, mostBytes }: { part: Part; mostBytes: number },
  take: Take,
): Promise<Pick<PartRow, 'highest' | 'bytes' | 'data'> | undefined> {
  const blocks: Buffer[] = [];
  let [size, highest] = [ROW_BYTES, 0];
  const keep: Take = async (block) => {
    await take(block);
    if (size > mostBytes) return;
    highest = Math.max(highest, highestVariationIn(block[0]!.rows), highestVariationIn(block[0]!.deletes));
    blocks.push(await deflateBlock(block));
    size += blocks.at(-1)!.length;
  };
  await fingerprintRecords(reading, shapes, () => part.read(), keep);
  return size > mostBytes ? undefined : { highest: String(highest), bytes: size, data: Buffer.concat(blocks) };
}

/** All that a record's fingerprint depends on. That of an empty record stands for the hashes and their packing. */
function basisOf(schema: ObjectSchema): unknown[] {
  const { rows } = fingerprint({ schema, ndjson: Buffer.from('{}\n') });
  return [schema.columns, schema.key, schema.recordFields, [...rows]];
}

/** The ids of the parts that are known on this basis. The others are forgotten. */
async function currentParts(flow: Flow, place: Place, basis: string): Promise<Set<string>> {
  const known = [...(await knownParts(flow.db, place)).values()];
  const outdated = known.filter((part) => part.basis !== basis).map(({ id }) => id);
  if (outdated.length > 0) await write(flow, (tx) => dropParts(tx, place, outdated));
  return new Set(known.filter((part) => part.basis === basis).map(({ id }) => id));
}

function roomOf({ pod: { plan } }: Flow): number {
  return (bytes(plan.publisher.spec.state.size) * STORE_PART) / plan.flows.length;
}

/** Not as a member, since a command that verifies by itself is none. */
const write = (flow: Flow, work: (tx: Db) => Promise<void>): Promise<void> =>
  flow.pod.store.write({ flow: flow.name }, work);
