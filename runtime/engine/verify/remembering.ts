import { promisify } from 'node:util';
import { deflateRaw, inflateRaw } from 'node:zlib';
import { bytes } from '../../../crds/index.js';
import type { ReadBack } from '../../model/destination.js';
import { digest } from '../../model/digest.js';
import type { ObjectSchema } from '../../model/schema.js';
import { bytesOfParts, dropParts, knownParts, type Place, readPart, savePart } from '../../store/parts.js';
import type { Db, TableRow } from '../../store/rows.js';
import { readTable } from '../../store/tables.js';
import type { Flow } from '../flow.js';
import { identified } from '../parts.js';
import { type Fingerprint, Fingerprints } from './fingerprints.js';

/** The share of `state.size` for the parts of all flows. Those beyond it are read each time. */
const STORE_PART = 0.1;
/** A part's fingerprints are held in memory until they are stored. */
const MOST_BYTES = 32_000_000;
const ROW_BYTES = 300;
const FORMAT = 1;

/** Some records' fingerprints, once for each shape that they are compared in. */
type Block = Fingerprint[][];
type Packed = [key: string, hash: number | null, variation: number, spelledKey?: string];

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
 * The fingerprints of all that the destination holds of an object. Of a part that was read before, they come from the
 * store. The parts are listed anew each time, so one that is gone, or no longer counts, gives nothing.
 */
export async function* fingerprintsIn(
  { flow, readBack, signal, onSaved }: Reading,
  { row, schema, shapes }: Wanted,
): AsyncGenerator<Block> {
  const makers = shapes.map((shape) => new Fingerprints(shape));
  const blockOf = (lines: Buffer): Block => makers.map((maker) => maker.of(lines));
  if (!readBack.parts) {
    for await (const lines of readBack.records(schema, signal)) yield blockOf(lines);
    return;
  }
  const place = { flow: flow.name, object: schema.object };
  // The fingerprint of an empty record stands for the hash function.
  const layouts = shapes.map(({ columns, key, recordFields }) => [columns, key, recordFields]);
  const basis = digest(FORMAT, layouts, blockOf(Buffer.from('{}\n')));
  const unlisted = await currentParts(flow, place, basis);
  let room = roomOf(flow) - (await bytesOfParts(flow.db, flow.name));

  for await (const [id, part] of identified(flow, schema, readBack.parts(schema, signal))) {
    signal.throwIfAborted();
    const known = unlisted.delete(id) && (await readPart(flow.db, { ...place, id, basis }));
    if (known) {
      yield* unpack(known);
      continue;
    }
    const packed: Buffer[] = [];
    let [size, highest] = [ROW_BYTES, 0];
    const fits = (): boolean => size <= Math.min(room, MOST_BYTES);
    for await (const lines of part.read()) {
      const block = blockOf(lines);
      for (const { variation } of block[0]!) highest = Math.max(highest, variation);
      yield block;
      if (!fits()) continue;
      packed.push(await pack(block));
      size += packed.at(-1)!.length;
    }
    if (!fits()) continue;
    room -= size;
    const found = { id, basis, highest: String(highest), bytes: size, data: Buffer.concat(packed) };
    await write(flow, async (tx) => {
      // An erasure since the reading began may have removed some of these keys.
      if ((await readTable(tx, flow.name, row.name))?.asked === row.asked)
        await savePart(tx, { ...place, table: row.name, ...found });
    });
    onSaved?.();
  }
  if (unlisted.size > 0) await write(flow, (tx) => dropParts(tx, place, [...unlisted]));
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

/** A block's length, then its JSON deflated. */
async function pack(block: Block): Promise<Buffer> {
  const rows = block.map((records) =>
    records.map(({ key, hash, variation, spelledKey }): Packed =>
      spelledKey === key ? [key, hash, variation] : [key, hash, variation, spelledKey],
    ),
  );
  const framed = Buffer.concat([Buffer.alloc(4), await promisify(deflateRaw)(JSON.stringify(rows), { level: 1 })]);
  framed.writeUInt32BE(framed.length);
  return framed;
}

async function* unpack(stored: Uint8Array): AsyncGenerator<Block> {
  for (let rest = Buffer.from(stored); rest.length > 0; rest = rest.subarray(rest.readUInt32BE())) {
    const json = await promisify(inflateRaw)(rest.subarray(4, rest.readUInt32BE()));
    yield (JSON.parse(String(json)) as Packed[][]).map((records) =>
      // JSON has no infinity.
      records.map(([key, hash, variation, spelledKey = key]) => ({
        key,
        hash,
        variation: variation ?? Infinity,
        spelledKey,
      })),
    );
  }
}
