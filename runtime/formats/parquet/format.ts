import { Readable } from 'node:stream';
import { arrayBuffer } from 'node:stream/consumers';
import { asciiLowerCase, assertDistinctNames } from '../records/cells.js';
import { highestAmong } from '../records/variations.js';
import { inThreads } from '../threads.js';
import type { Format } from '../writing/format.js';
import { extendLayout } from './message.js';
import type { Tasks } from './worker.js';

const inThread = inThreads<Tasks>('#parquet');

/** Only reading needs DuckDB, so only reading loads it. */
export const parquet: Format = {
  extension: '.parquet',
  gzipped: false,

  extend(schema, layout) {
    assertDistinctNames(schema, 'Parquet', asciiLowerCase);
    return extendLayout(schema, layout);
  },

  encode: ({ schema, payload }, { compressed, layout = { isFormat1: false, types: [] } }) =>
    inThread('filesOf', { schema, layout, compressed, ndjson: payload.pieces }),

  async *decode(file, schema) {
    const { linesIn, onDisk } = await import('./read/duckdb.js');
    yield* onDisk(file, (path, { duckdb }) => linesIn(path, schema, duckdb));
  },

  async highestVariation(file, schema) {
    const bytes = await arrayBuffer(file);
    const stated = (await import('./read/highest.js')).highestIn(bytes, schema.recordFields.variation);
    return stated ?? highestAmong(this.decode(Readable.from([Buffer.from(bytes)]), schema), schema);
  },

  async *rewrite(file, schema, edit, compressed) {
    const [{ onDisk }, { edited }] = await Promise.all([import('./read/duckdb.js'), import('./rewrite.js')]);
    yield* onDisk(file, async function* (path, scratch) {
      yield await edited(path, schema, { edit, compressed }, scratch);
    });
  },
};
