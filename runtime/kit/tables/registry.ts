import { hash } from 'node:crypto';
import type { Writer } from '../../model/destination.js';
import type { Column, ObjectSchema } from '../../model/schema.js';
import { assertClaim, type Claim, parseClaim, type Place } from '../ownership.js';
import { takenOverBy } from '../writers.js';
import type { Binding, Rows, TableDialect } from './dialect.js';

export const OWN_PREFIX = '_sluice_';
const OBJECTS = `${OWN_PREFIX}objects`;
const TOMBSTONES = `${OWN_PREFIX}tombstones`;
const MESSAGES = `${OWN_PREFIX}messages`;
export const REGISTRY_TABLES = [OBJECTS, TOMBSTONES, MESSAGES];

/** Short, and compared alike under every collation. */
export const digestOf = (text: string): string => hash('sha256', text).slice(0, 32);

/** A stored message id. It sorts by the time in the UUID, and after the plain digests that format 1 stored. */
const datedId = (uuid: string): string =>
  `m${uuid.replace('-', '').slice(0, 12)}${digestOf(uuid)}`.replaceAll(/\W/g, '0').slice(0, 32);

const PRUNED_AT_ONCE = 5000;
const SAME_TOMBSTONE = 't.object_id = s.object_id AND t.key_id = s.key_id';

export interface Entry {
  /** `brought` has every column that any record had, in lower case. */
  claim: Claim & { brought?: string[] };
  /** The claim's text in the table. */
  stored?: string;
  flows: string[];
  /** No tombstone of the object ranks higher. */
  lastDelete?: bigint;
}

/** Whether no flow but these can still write to the object. */
export const hasOnlyWriters = ({ flows, claim }: Entry, writers: string[]): boolean =>
  flows.every((flow) => writers.includes(flow) || claim.writers?.replaced.includes(flow));

/** `record` is that of the delete. */
const TOMBSTONE_COLUMNS: Column[] = [
  { name: 'object_id', type: 'text' },
  { name: 'key_id', type: 'text' },
  { name: 'record', type: 'text' },
  { name: 'variation', type: 'integer' },
];

/** Tombstones are staged and merged like the rows of any table. */
export const TOMBSTONE_BINDINGS = TOMBSTONE_COLUMNS.map((column, cell): Binding => {
  const sql = column.type === 'text' ? 'text' : 'bigint';
  return { column, stored: { ...column, sql, generated: false, required: true }, cell };
});

export async function createRegistry(db: TableDialect): Promise<void> {
  if (await hasRegistry(db)) return;
  const [id, text] = ['CHAR(32) NOT NULL', `${db.textType} NOT NULL`];
  const tables = {
    [TOMBSTONES]: `key_id ${id}, record ${text}, variation BIGINT NOT NULL, PRIMARY KEY (object_id, key_id)`,
    [MESSAGES]: `message_id ${id}, PRIMARY KEY (object_id, message_id)`,
    [OBJECTS]: `name ${text}, claim ${text}, flows ${text}, last_delete BIGINT, PRIMARY KEY (object_id)`,
  };
  await db.locked(digestOf(OBJECTS), async () => {
    await db.createSchema();
    for (const [name, columns] of Object.entries(tables)) {
      await db.query(`CREATE TABLE IF NOT EXISTS ${db.table(name)} (object_id ${id}, ${columns})`);
    }
  });
}

export async function hasRegistry(db: TableDialect): Promise<boolean> {
  return (await db.describe(OBJECTS)) !== undefined;
}

/** One object's claim, tombstones and message ids, in Sluice's own tables. Writing needs the lock named `id`. */
export class Registry {
  readonly id: string;
  readonly #mine: string;

  constructor(
    private readonly db: TableDialect,
    private readonly schema: ObjectSchema,
  ) {
    this.id = digestOf(db.fold(schema.object, 'table'));
    this.#mine = `object_id = '${this.id}'`;
  }

  /** Throws `Stalled` if the object is another origin's, and not one that `writer` may take over. */
  async read(writer?: Writer): Promise<Entry | undefined> {
    const { db, schema } = this;
    const [row] = await db.query(`SELECT claim, flows, last_delete FROM ${db.table(OBJECTS)} WHERE ${this.#mine}`);
    if (!row) return undefined;
    const [stored, flows] = [parseClaim(row[0]!, this.#place), JSON.parse(row[1]!) as string[]];
    const claim = takenOverBy(writer, stored, flows, schema);
    assertClaim(claim, schema, this.#place);
    return { claim, stored: row[0]!, flows, lastDelete: row[2] ? BigInt(row[2]) : undefined };
  }

  /** Whether Sluice made the table, whatever its origin. */
  async isCreated(): Promise<boolean> {
    const [row] = await this.db.query(`SELECT claim FROM ${this.db.table(OBJECTS)} WHERE ${this.#mine}`);
    return row !== undefined && parseClaim(row[0]!, this.#place).created;
  }

  /** Forgets whatever was kept for an earlier table of this name, and tells whether there was one. */
  async start(claim: Claim): Promise<boolean> {
    const { db } = this;
    const earlier = await db.query(`SELECT 1 FROM ${db.table(OBJECTS)} WHERE ${this.#mine}`);
    for (const table of REGISTRY_TABLES) await db.query(`DELETE FROM ${db.table(table)} WHERE ${this.#mine}`);
    const values = [this.id, this.schema.object, JSON.stringify(claim), '[]'].map((text) => db.literal(text));
    await db.query(`INSERT INTO ${db.table(OBJECTS)} (object_id, name, claim, flows) VALUES (${values.join(', ')})`);
    return earlier.length > 0;
  }

  async setClaim(claim: Entry['claim']): Promise<void> {
    await this.#set(`claim = ${this.db.literal(JSON.stringify(claim))}`);
  }

  async setFlows(flows: string[]): Promise<void> {
    await this.#set(`flows = ${this.db.literal(JSON.stringify(flows))}`);
  }

  async setLastDelete(variation: bigint): Promise<void> {
    await this.#set(`last_delete = ${variation}`);
  }

  /** False for a message that was recorded before. */
  async recordMessage(messageId: string): Promise<boolean> {
    const [table, id, inFormat1] = [this.db.table(MESSAGES), datedId(messageId), digestOf(messageId)];
    const known = await this.db.query(
      `SELECT 1 FROM ${table} WHERE ${this.#mine} AND message_id IN ('${id}', '${inFormat1}')`,
    );
    if (known.length > 0) return false;
    await this.db.query(`INSERT INTO ${table} (object_id, message_id) VALUES ('${this.id}', '${id}')`);
    return true;
  }

  /** The variations at which keys were deleted. */
  async deletions(keyIds: string[]): Promise<Map<string, bigint>> {
    if (keyIds.length === 0) return new Map();
    const { db } = this;
    const stage = await db.stage(
      TOMBSTONES,
      TOMBSTONE_BINDINGS.slice(0, 2),
      keyIds.map((keyId) => [`"${this.id}"`, `"${keyId}"`]),
    );
    // Given a list or a join, PostgreSQL would read all the object's tombstones until it has statistics of them.
    const rows = await db.query(
      `SELECT key_id, (SELECT variation FROM ${db.table(TOMBSTONES)} AS t WHERE ${SAME_TOMBSTONE}) FROM ${stage} AS s`,
    );
    return new Map(rows.flatMap(([keyId, variation]) => (variation ? [[keyId!, BigInt(variation)]] : [])));
  }

  /** False, with nothing changed, if a key has a tombstone already or the dialect cannot try. */
  async tryNewTombstones(rows: Rows): Promise<boolean> {
    return (await this.db.tryInsert?.(TOMBSTONES, TOMBSTONE_BINDINGS, rows)) ?? false;
  }

  /** A key keeps its tombstone if that ranks higher. */
  async addTombstones(rows: Rows): Promise<void> {
    const { db } = this;
    const columns = TOMBSTONE_COLUMNS.map(({ name }) => name);
    const merge = { columns, omitted: [], key: columns.slice(0, 2), respelled: [], variation: 'variation' };
    const stage = await db.stage(TOMBSTONES, TOMBSTONE_BINDINGS, rows);
    await db.upsert({ ...merge, table: db.table(TOMBSTONES), sameKey: SAME_TOMBSTONE }, stage);
  }

  async removeTombstones(keyIds: string[]): Promise<void> {
    if (keyIds.length === 0) return;
    await this.db.query(
      `DELETE FROM ${this.db.table(TOMBSTONES)} WHERE ${this.#mine} AND key_id IN ('${keyIds.join("', '")}')`,
    );
  }

  async *tombstones(): AsyncGenerator<{ keyId: string; record: string }> {
    const all = `SELECT key_id, record FROM ${this.db.table(TOMBSTONES)} WHERE ${this.#mine}`;
    for await (const [keyId, record] of this.db.scan(all)) yield { keyId: keyId!, record: record! };
  }

  /** Removes one page of tombstones below a variation, from key id `after` on. Returns where the next page starts. */
  async pruneTombstones(below: number, after: string): Promise<string | undefined> {
    const old = `${this.db.table(TOMBSTONES)} WHERE ${this.#mine} AND variation < ${below} AND key_id > '${after}'`;
    const page = `SELECT key_id FROM ${old} ORDER BY key_id LIMIT ${PRUNED_AT_ONCE}`;
    const [[last]] = (await this.db.query(`SELECT max(key_id) FROM (${page}) AS page`)) as [[string | null]];
    if (last !== null) await this.db.query(`DELETE FROM ${old} AND key_id <= ${this.db.literal(last)}`);
    return last ?? undefined;
  }

  /** Forgets the messages opened before a time. Undated ids of format 1 are removed with the first dated one. */
  async pruneMessages(before: number): Promise<void> {
    const old = `${this.db.table(MESSAGES)} WHERE ${this.#mine} AND message_id < 'm${before.toString(16).padStart(12, '0')}'`;
    if ((await this.db.query(`SELECT 1 FROM ${old} AND message_id > 'm' LIMIT 1`)).length > 0)
      await this.db.rewrite(`DELETE FROM ${old}`);
  }

  get #place(): Place {
    const { db, schema } = this;
    return {
      what: `The object ${schema.object} in ${db.engine}`,
      removal: `drop the table ${db.table(schema.object)}`,
    };
  }

  async #set(assignment: string): Promise<void> {
    await this.db.query(`UPDATE ${this.db.table(OBJECTS)} SET ${assignment} WHERE ${this.#mine}`);
  }
}
