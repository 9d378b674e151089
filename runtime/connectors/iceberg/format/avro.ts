import { randomBytes } from 'node:crypto';
import { deflateRawSync } from 'node:zlib';
import avro from 'avsc';
import { type Id, idOf } from './metadata.js';

const LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => idOf(bytes.readBigInt64LE()),
  toBuffer(value: Id) {
    const bytes = Buffer.alloc(8);
    bytes.writeBigInt64LE(BigInt(value));
    return bytes;
  },
  fromJSON: Number,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint' || Number.isSafeInteger(value),
  compare: (a: Id, b: Id) => Number(a > b) - Number(a < b),
});

const types = new Map<string, avro.Type>();

/** Compiling a schema takes longer than reading a manifest, and a table's files have few. */
function typeOf(schema: object): avro.Type {
  const text = JSON.stringify(schema);
  if (!types.has(text)) types.set(text, avro.Type.forSchema(schema as avro.Schema, { registry: { long: LONG } }));
  return types.get(text)!;
}

const MAGIC = Buffer.from('Obj\x01');
const METADATA = avro.Type.forSchema({ type: 'map', values: 'bytes' });
const BYTES = avro.Type.forSchema('bytes');

/** The library's own encoder would drop the field ids from the schema, and takes no further metadata. */
export function encodeAvro(schema: object, metadata: Record<string, string>, records: object[]): Buffer {
  const all = { ...metadata, 'avro.schema': JSON.stringify(schema), 'avro.codec': 'deflate' };
  const header = Object.fromEntries(Object.entries(all).map(([key, value]) => [key, Buffer.from(value)]));
  const [type, sync] = [typeOf(schema), randomBytes(16)];
  const data = deflateRawSync(Buffer.concat(records.map((record) => type.toBuffer(record))), { level: 1 });
  const block = records.length > 0 ? [LONG.toBuffer(records.length), BYTES.toBuffer(data), sync] : [];
  return Buffer.concat([MAGIC, METADATA.toBuffer(header), sync, ...block]);
}

export async function decodeAvro<Each>(file: Buffer): Promise<Each[]> {
  const decoder = new avro.streams.BlockDecoder({ parseHook: typeOf as never });
  const records = (await decoder.end(file).toArray()) as Each[];
  // The decoder ends quietly in a file that is cut short. A whole one ends with the marker that its header does.
  const { offset } = METADATA.decode(file, MAGIC.length);
  if (offset < 0 || !file.subarray(offset, offset + 16).equals(file.subarray(-16))) throw new SyntaxError('Cut short');
  return records;
}
