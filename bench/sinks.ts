import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { linesOf } from '../runtime/model/payload.js';
import { inforConnection } from '../test/support/infor.js';
import { lakeAt } from '../test/support/lake.js';
import type { TestDatabase } from '../test/support/postgres.js';
import { freePort } from '../test/support/programs.js';
import { connection, databaseConnection, MAIN } from '../test/support/sluice.js';
import { otherServer } from './data.js';
import { newFolder, remove, type Running, start } from './process.js';

/** A destination that can be emptied between runs. */
export interface Sink {
  destination: object;
  /** Empties it, and gives the manifests of its connection. */
  open(): Promise<object[]>;
  /** Throws unless exactly this many rows have arrived. */
  expect(rows: number): Promise<void>;
  close(): Promise<unknown>;
}

const connectionRef = { name: 'sink' };
const ID_START = '{"id":'.length;

export class Files implements Sink {
  readonly destination = { files: { connectionRef } };
  readonly path = newFolder();
  /** Of the messages last checked, before compression. */
  sizes: number[] = [];

  async open() {
    return [connection('sink', { files: { path: this.path } })];
  }

  messages(): string[] {
    const names = readdirSync(this.path, { recursive: true, encoding: 'utf8' });
    return names.filter((name) => name.endsWith('.ndjson.gz')).map((name) => join(this.path, name));
  }

  async expect(rows: number) {
    const arrivals = new Uint8Array(rows + 1);
    let records = 0;
    this.sizes = this.messages().map((file) => {
      const ndjson = gunzipSync(readFileSync(file), { chunkSize: 2 ** 20 });
      for (const line of linesOf(ndjson)) {
        arrivals[Number.parseInt(line.toString('latin1', ID_START, ID_START + 10))]++;
        records++;
      }
      return ndjson.length;
    });
    assert.deepEqual({ records, missingId: arrivals.indexOf(0, 1) }, { records: rows, missingId: -1 });
  }

  async close() {
    remove(this.path);
  }
}

export class Lake implements Sink {
  readonly destination: object;
  private readonly data = newFolder();
  private readonly file = join(this.data, 'lake.ionapi');
  /** The same each time, since a lake at another address would be loaded anew. */
  private readonly port = freePort();
  private process?: Running;

  constructor(
    spec: object = {},
    private readonly flags: string[] = [],
  ) {
    this.destination = { infor: { connectionRef, ...spec } };
  }

  get ionapi(): string {
    return readFileSync(this.file, 'utf8');
  }

  async open() {
    const args = [
      MAIN,
      'lake',
      '--data',
      this.data,
      '--port',
      String(await this.port),
      '--write-ionapi',
      this.file,
      ...this.flags,
    ];
    this.process = start(process.execPath, args);
    await this.process.until(() => existsSync(this.file));
    return inforConnection('sink', this.ionapi);
  }

  async rows(): Promise<number> {
    const objects = await lakeAt(JSON.parse(this.ionapi)).objects();
    return objects.reduce((sum, object) => sum + object.dl_instance_count, 0);
  }

  async expect(rows: number) {
    assert.equal(await this.rows(), rows);
  }

  async close() {
    await this.process?.stop();
    remove(this.data);
  }
}

export class Database implements Sink {
  readonly destination = { database: { connectionRef } };
  database!: TestDatabase;

  async open() {
    this.database = await (await otherServer()).createDatabase();
    return databaseConnection('sink', 'postgres', this.database.url);
  }

  async expect(rows: number) {
    const [found] = await this.database.query('SELECT count(DISTINCT id)::int AS ids, count(*)::int FROM order_line');
    assert.deepEqual(found, { ids: rows, count: rows });
  }

  async close() {
    await (await otherServer()).admin.query(`DROP DATABASE ${this.database.name} WITH (FORCE)`);
  }
}
