import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { type DatabasePlace, postgresPlace, sqlitePlace } from '../kit/tables/places.js';
import { hinted, scan } from '../support/iceberg.js';
import { startPostgres } from '../support/postgres.js';
import { readRecords, type Row } from '../support/records.js';
import { connection, scratchDirectory } from '../support/sluice.js';

export interface Destination {
  manifests: object[];
  /** The flow's `destination`. */
  destination: object;
  /** All that it holds of an object, with the record fields. */
  records: (object: string) => Promise<Row[]>;
  /** Gives an object up, as the docs say. */
  remove: (object: string) => Promise<unknown>;
}

async function files(): Promise<Destination> {
  const path = scratchDirectory();
  return {
    manifests: [connection('out', { files: { path } })],
    destination: { files: { connectionRef: { name: 'out' } } },
    records: async (object) => readRecords(path, object),
    async remove(object) {
      for (const folder of [object, `.sluice/objects/${object}`]) rmSync(join(path, folder), { recursive: true });
    },
  };
}

async function iceberg(): Promise<Destination> {
  const path = scratchDirectory();
  return {
    manifests: [connection('out', { files: { path } })],
    destination: { iceberg: { connectionRef: { name: 'out' } } },
    records: (object) => scan(hinted(join(path, object))),
    remove: async (object) => rmSync(join(path, object), { recursive: true, force: true }),
  };
}

function database({ manifests, destination, query, stop }: DatabasePlace): Destination {
  onTestFinished(stop);
  const ifMissing = (error: Error) => (/no such table|does not exist/.test(error.message) ? [] : Promise.reject(error));
  return {
    manifests,
    destination,
    records: (object) => query(`SELECT * FROM ${object}`).catch(ifMissing),
    remove: (object) => query(`DROP TABLE IF EXISTS ${object}`),
  };
}

export const DESTINATIONS: Record<string, () => Promise<Destination>> = {
  files,
  iceberg,
  SQLite: async () => database(await sqlitePlace()),
  async PostgreSQL() {
    const server = await startPostgres();
    onTestFinished(() => server.stop());
    return database(await postgresPlace(server));
  },
};
