import { pipeline, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGunzip, createGzip } from 'node:zlib';
import pLimit, { type LimitFunction } from 'p-limit';
import { editLines } from '../../../formats/records/properties.js';
import { highestAmong } from '../../../formats/records/variations.js';
import type { Format, Layout } from '../../../formats/writing/format.js';
import { localCopyOf } from '../../../kit/object-stores/local-copy.js';
import { segmentOf } from '../../../kit/object-stores/object-store.js';
import { openObjectStore } from '../../../kit/object-stores/open.js';
import type { FlowContext } from '../../../model/context.js';
import type { Destination } from '../../../model/destination.js';
import type { Erasure } from '../../../model/erasure.js';
import { SluiceError, Stalled } from '../../../model/errors.js';
import { feeding, fleeting } from '../../../model/release.js';
import type { ObjectSchema } from '../../../model/schema.js';
import { Marker } from './marker.js';

const FORMATS: Record<string, () => Promise<Format>> = {
  ndjson: async () => (await import('../../../formats/writing/ndjson.js')).ndjson,
  csv: async () => (await import('../../../formats/writing/csv.js')).csv,
  parquet: async () => (await import('../../../formats/parquet/format.js')).parquet,
};

const escapingCsv = async (): Promise<Format> => (await import('../../../formats/writing/csv.js')).escapingCsv;

/** The name of a file's format, from its key. */
const formatOf = (key: string): string | undefined =>
  /\.(?:(ndjson|csv)(?:\.gz)?|(parquet))$/.exec(key)?.slice(1).find(Boolean);

export async function openFiles(context: FlowContext): Promise<Destination> {
  const spec = context.flow.spec.destination.files!;
  const formatName = spec.format.toLowerCase();
  const formats = spec.escapeFormulas ? { ...FORMATS, csv: escapingCsv } : FORMATS;
  const format = await formats[formatName]!();
  const connection = context.connection(spec.connectionRef, 'files', 's3');
  const store = await openObjectStore(connection, context);
  const compressed = spec.compression !== 'None';
  const extension = compressed && format.gzipped ? `${format.extension}.gz` : format.extension;
  const layouts = new Map<string, Layout | undefined>();
  const queues = new Map<string, LimitFunction>();

  /** Passes a file's uncompressed bytes to `use`, and reports a failure to decode them as a damaged file. */
  async function* through<T>(
    key: string,
    signal: AbortSignal,
    use: (file: AsyncIterable<Buffer>) => AsyncIterable<T>,
  ): AsyncGenerator<T> {
    try {
      const file = store.read(key, signal);
      yield* use(key.endsWith('.gz') ? feeding(createGunzip({ chunkSize: 2 ** 18 }), file) : file);
    } catch (error) {
      if (error instanceof SluiceError || signal.aborted) throw error;
      throw new Stalled('FileDamaged', `${store.location}/${key} is damaged. Remove it, then verify with --repair.`);
    }
  }

  async function* keysOf(schema: ObjectSchema, signal: AbortSignal, since = 0): AsyncGenerator<string> {
    for await (const { key, modifiedAt } of store.list(segmentOf(schema.object), signal))
      if (formatOf(key) === formatName && +modifiedAt >= since) yield key;
  }

  async function* records(schema: ObjectSchema, signal: AbortSignal): AsyncGenerator<Buffer> {
    for await (const key of keysOf(schema, signal)) {
      const isFleeting = format.copiesChunks && key.endsWith('.gz');
      yield* through(key, signal, (file) => format.decode(isFleeting ? fleeting(file) : file, schema));
    }
  }

  async function highestVariation(schema: ObjectSchema, signal: AbortSignal, since?: number): Promise<number> {
    let highest = 0;
    for await (const key of keysOf(schema, signal, since)) {
      const found = through(key, signal, async function* (file) {
        yield await (format.highestVariation?.(file, schema) ?? highestAmong(format.decode(file, schema), schema));
      });
      for await (const variation of found) highest = Math.max(highest, variation);
    }
    return highest;
  }

  /** A file that loses all its records stays, empty, so that a retry of its message finds it. */
  async function erase(schema: ObjectSchema, { edit, isTrial }: Erasure, signal: AbortSignal): Promise<number> {
    let count = 0;
    for await (const { key } of store.list(segmentOf(schema.object), signal)) {
      // The flow may have written another format before.
      const own = await formats[formatOf(key) ?? '']?.();
      if (!own) continue;
      const before = count;
      for await (const lines of through(key, signal, (file) => own.decode(file, schema)))
        count += editLines(lines, edit).touched;
      if (isTrial || count === before) continue;
      const rewritten = through(key, signal, (file) => own.rewrite(file, schema, edit, compressed));
      const rest = Readable.from(rewritten, { objectMode: false });
      const bytes = await buffer(key.endsWith('.gz') ? pipeline(rest, createGzip({ level: 1 }), () => {}) : rest);
      await store.write(key, [bytes], signal);
    }
    return count;
  }

  return {
    address: ['files', store.location, connection.s3?.endpoint ?? ''],
    limits: { loadMessageBytes: 50_000_000, changeMessageBytes: 50_000_000, sealChanges: 'ByParameters' },

    prepare(schema, signal, writer) {
      // Two schemas of one object must not both add to the same layout.
      if (!queues.has(schema.object)) queues.set(schema.object, pLimit(1));
      return queues.get(schema.object)!(async () => {
        const { layout, ...prepared } = await new Marker(store, schema, context).claim(writer, format, signal);
        layouts.set(schema.object, layout);
        return prepared;
      });
    },

    async send(message, signal) {
      const { object } = message.schema;
      const day = message.sealedAt.toISOString().slice(0, 10);
      const { files, rescued } = await format.encode(message, { compressed, layout: layouts.get(object), signal });
      // After the store was restored, a message may come again with only its first records.
      for (const [at, parts] of files.entries())
        await store.create(
          `${segmentOf(object)}/${day}/${message.id}${at > 0 ? `-${at}` : ''}${extension}`,
          parts,
          signal,
        );
      return { rescued };
    },

    readBack: {
      visibilityDelayMs: 0,
      records,
      highestVariation,
      isOurs: (schema, signal) => new Marker(store, schema, context).isOurs(signal),
    },

    async currentRows(schema, scratch, signal) {
      const { asParquet, currentRowsIn } = await import('./current-rows.js');
      if (formatName !== 'parquet')
        return currentRowsIn(await asParquet(records(schema, signal), schema, scratch, signal), schema);
      const paths = [];
      for await (const key of keysOf(schema, signal)) paths.push(await localCopyOf(store, key, scratch, signal));
      return currentRowsIn(paths, schema);
    },

    erase,
    beyondErasure: connection.s3 && 'A bucket with versioning keeps the former files until you remove their versions.',
    close: async () => store.close(),
  };
}
