import { setImmediate } from 'node:timers/promises';
import { type Cell, columnsOf, rowsOf } from '../../formats/records/cells.js';
import { inflated } from '../../formats/records/inflate.js';
import type { Message, Receipt } from '../../model/destination.js';
import { Rejected, Transient } from '../../model/errors.js';
import type { Piece } from '../../model/payload.js';
import { release } from '../../model/release.js';
import type { ObjectSchema } from '../../model/schema.js';
import { batchOf, deletedColumnsOf, keyOf, writtenOf } from './batch.js';
import type { Batch, Binding, Doubt, LockMode, Merge, Recipe, Rows, StoredColumn, TableDialect } from './dialect.js';
import { type Entry, Registry } from './registry.js';
import { withRescueColumn } from './rescuing.js';
import { bindingsOf, omittedFrom, storedColumnsOf } from './table.js';

/** Bounds the memory of a delivery, the size of a statement and, unless a worker makes the batch, a pause of the main thread. */
const BATCH_BYTES = { inMainThread: 900_000, inWorker: 1_900_000 };

/** What an object's changes have been like. It only chooses the quickest way to apply the next. */
export interface Habits {
  /** True while every change has been an insert into a table that Sluice created. */
  onlyInserted?: boolean;
  /** Some delete has met a tombstone of its key. */
  deletesAgain?: boolean;
}

/** A message under the shared lock turned out to delete a row, so it must start again under the exclusive one. */
export class NeedsExclusiveLock extends Error {}

/** Applies messages of one schema in one transaction. The object's lock keeps its tombstones and rows in step. */
export function applyMessages(db: TableDialect, messages: Message[], mode: LockMode, habits: Habits): Promise<Receipt> {
  const { kind, schema } = messages[0]!;
  const registry = new Registry(db, schema);
  const apply = async (): Promise<Receipt> => {
    const target = await targetOf(db, schema, registry);
    const pieces: Piece[] = [];
    for (const { id, payload } of messages)
      if (schema.key.length > 0 || (await registry.recordMessage(id))) pieces.push(...payload.pieces);
    if (pieces.length === 0) return {};
    target.expectsNewKeys =
      !!db.tryInsert && target.entry.claim.created && (kind === 'load' || habits.onlyInserted !== false);
    target.expectsNewTombstones = !!db.tryInsert && !habits.deletesAgain;
    try {
      return { rescued: await target.write(pieces, mode) };
    } finally {
      if (kind === 'changes' && habits.onlyInserted !== false)
        habits.onlyInserted = target.expectsNewKeys && !target.hasMetDelete;
      habits.deletesAgain ||= !target.expectsNewTombstones;
    }
  };
  return db.locked(registry.id, apply, mode);
}

/** Whether the table holds a newer version of a message's one row, so that applying it could change nothing. */
export function isOvertaken(db: TableDialect, { schema, payload }: Message): Promise<boolean> {
  const registry = new Registry(db, schema);
  return db.locked(registry.id, async () => {
    const target = await targetOf(db, schema, registry);
    return target.holdsNewer([...rowsOf(inflated(payload.pieces), columnsOf(target.schema))]);
  });
}

/** Deletes these rows as they were read back, and leaves no tombstones. `schema` has only their key. */
export function removeRows(db: TableDialect, schema: ObjectSchema, rows: Cell[][]): Promise<void> {
  const registry = new Registry(db, schema);
  return db.locked(registry.id, async () => {
    const [table, entry] = [await db.describe(schema.object), await registry.read()];
    if (table && entry) await new Target(db, schema, bindingsOf(db, schema, table), [], registry, entry).remove(rows);
  });
}

/** Messages with new keys can run side by side. Those without a key cannot, since each must record its id. */
export function canShareLock({ kind, schema }: Message, { onlyInserted }: Habits): boolean {
  return schema.key.length > 0 && (kind === 'load' || onlyInserted === true);
}

async function targetOf(db: TableDialect, sent: ObjectSchema, registry: Registry): Promise<Target> {
  const table = await db.describe(sent.object);
  const entry = await registry.read();
  const schema = table && entry ? withRescueColumn(sent, table, entry.claim.created) : sent;
  const bindings = table ? bindingsOf(db, schema, table) : [];
  if (!entry || bindings.length < storedColumnsOf(schema).length) {
    throw new Transient('SchemaChanged', `The table ${db.table(schema.object)}, or a column of it, was dropped.`);
  }
  return new Target(db, schema, bindings, omittedFrom(bindings, table!, entry), registry, entry, schema !== sent);
}

function* partsOf(pieces: Piece[], enoughBytes: number): Generator<Piece[], void> {
  let [part, bytes] = [[] as Piece[], 0];
  for (const piece of pieces) {
    if (piece.records === 0) continue;
    part.push(piece);
    if ((bytes += piece.bytes) < enoughBytes) continue;
    yield part;
    [part, bytes] = [[], 0];
  }
  if (part.length > 0) yield part;
}

/** In these PostgreSQL types, equal values can be spelled differently: `a ` and `a`, `1 day` and `24 hours`. */
const hasSpellings = ({ stored }: Binding): boolean => /^(bpchar|interval|numeric|jsonb|numrange)$/.test(stored.sql);

class Target {
  /** Rows, and tombstones, are inserted directly while these hold. The first batch that their table refuses ends it. */
  expectsNewKeys = false;
  expectsNewTombstones = false;
  hasMetDelete = false;
  readonly #written: Binding[];
  readonly #key: Binding[];
  readonly #variation: Binding;
  /** Someone else's table may take `a` and `A` for one key. */
  readonly #doubtfulKey: Binding[];

  constructor(
    private readonly db: TableDialect,
    readonly schema: ObjectSchema,
    private readonly bindings: Binding[],
    private readonly omitted: StoredColumn[],
    private readonly registry: Registry,
    readonly entry: Entry,
    private readonly rescues = false,
  ) {
    this.#written = writtenOf(bindings);
    this.#key = keyOf(schema, bindings);
    this.#variation = bindings[schema.columns.length]!;
    this.#doubtfulKey = entry.claim.created ? [] : this.#key.filter(({ stored }) => stored.type === 'text');
  }

  /** Returns how many records were rescued. */
  async write(all: Piece[], mode: LockMode): Promise<number> {
    const { entry } = this;
    const { lastDelete } = entry;
    const parts = [...partsOf(all, BATCH_BYTES[this.db.batchOf ? 'inWorker' : 'inMainThread'])];
    let [rescued, ahead] = [0, undefined as Promise<Batch> | undefined];
    for (const [at, pieces] of parts.entries()) {
      const batch = await (ahead ?? this.#batchOf(pieces));
      rescued += batch.rescued;
      if (batch.lastDelete !== undefined) {
        this.hasMetDelete = true;
        if (mode === 'Shared') throw new NeedsExclusiveLock();
        if (entry.lastDelete === undefined || batch.lastDelete > entry.lastDelete) entry.lastDelete = batch.lastDelete;
      }
      // The next batch is made while the database works on this one. A failure is thrown when it is awaited.
      ahead = parts[at + 1] && this.#batchOf(parts[at + 1]!);
      ahead?.catch(() => {});
      const overtaken = await this.#settle(batch.doubts);
      const again = (): Promise<Batch> => this.#batchOf(pieces, overtaken);
      await this.#apply(batch.rows ? batch : await again(), again);
    }
    if (entry.lastDelete !== lastDelete) await this.registry.setLastDelete(entry.lastDelete!);
    return rescued;
  }

  async remove(rows: Rows): Promise<void> {
    await this.db.remove(this.#merge(), await this.#stage(deletedColumnsOf(this.schema, this.bindings), rows));
  }

  async holdsNewer(rows: Cell[][]): Promise<boolean> {
    const { table, sameKey, variation } = this.#merge();
    const stage = await this.#stage(deletedColumnsOf(this.schema, this.bindings), rows);
    const newer = `SELECT 1 FROM ${stage} AS s JOIN ${table} AS t ON ${sameKey} WHERE t.${variation} > s.${variation}`;
    return (await this.db.query(newer)).length > 0;
  }

  async #batchOf(pieces: Piece[], overtaken?: Set<number>): Promise<Batch> {
    const { db, schema, rescues, bindings, entry } = this;
    const recipe: Recipe = {
      pieces,
      schema,
      rescues,
      bindings,
      alignsKeys: !!db.alignKeys,
      trustsKeys: this.expectsNewKeys,
      objectId: this.registry.id,
      lastDelete: entry.lastDelete,
      overtaken,
    };
    if (db.batchOf) return db.batchOf(recipe);
    // SQLite never waits, which would starve every timer and socket.
    await setImmediate();
    return batchOf(recipe, db, (grid, rows) => grid.cellsOf(rows));
  }

  async #apply({ rows, mayRepeatKeys }: Batch, again: () => Promise<Batch>): Promise<void> {
    const { deletes, tombstones, upserts } = rows!;
    if (tombstones) {
      this.expectsNewTombstones &&= await this.registry.tryNewTombstones(tombstones);
      if (!this.expectsNewTombstones) await this.registry.addTombstones(tombstones);
    }
    // Deletes go first: a new row may take a unique value from a deleted one.
    if (deletes) await this.remove(deletes);
    if (!upserts) return;
    this.expectsNewKeys &&= await this.db.tryInsert!(this.schema.object, this.#written, upserts);
    if (!this.expectsNewKeys) await (mayRepeatKeys ? this.#apply(await again(), again) : this.#upsert(upserts));
    if (!Array.isArray(upserts) && upserts.length > Buffer.poolSize) release(upserts);
  }

  async #stage(bindings: Binding[], rows: Rows): Promise<string> {
    const stage = await this.db.stage(this.schema.object, bindings, rows);
    await this.db.alignKeys?.(this.schema.object, this.#key, stage);
    return stage;
  }

  /** Finds the rows that a later delete has overtaken. Removes the tombstones of the others. */
  async #settle(doubts: Doubt[]): Promise<Set<number>> {
    const deletions = await this.registry.deletions(doubts.map(({ keyId }) => keyId));
    const deleted = doubts.filter(({ keyId }) => deletions.has(keyId));
    const isLate = ({ keyId, variation }: Doubt): boolean => deletions.get(keyId)! > variation;
    await this.registry.removeTombstones(deleted.filter((doubt) => !isLate(doubt)).map(({ keyId }) => keyId));
    return new Set(deleted.filter(isLate).map(({ row }) => row));
  }

  async #upsert(rows: Rows): Promise<void> {
    const { db } = this;
    const merge = this.#merge();
    const stage = await this.#stage(this.#written, rows);
    await db.upsert(merge, stage);
    if (this.#doubtfulKey.length === 0) return;
    const strays = await db.query(
      `SELECT 1 FROM ${stage} AS s WHERE NOT EXISTS (SELECT 1 FROM ${merge.table} AS t WHERE ${merge.sameKey}) LIMIT 1`,
    );
    if (strays.length > 0) {
      throw new Rejected(
        'KeyCollision',
        `${merge.table} takes two different keys for the same. Give its key a binary collation.`,
      );
    }
  }

  #merge(): Merge {
    const { db } = this;
    const nameOf = ({ stored }: Binding): string => db.quote(stored.name);
    const key = this.#key.map(nameOf);
    const sameBytes = this.#doubtfulKey
      .map(nameOf)
      .map((name) => `${db.exactly(`t.${name}`)} = ${db.exactly(`s.${name}`)}`);
    return {
      table: db.table(this.schema.object),
      columns: this.#written.map(nameOf),
      omitted: this.omitted.map(({ name }) => db.quote(name)),
      key,
      respelled: this.entry.claim.created ? this.#key.filter(hasSpellings).map(nameOf) : [],
      variation: nameOf(this.#variation),
      sameKey: [...key.map((name) => `t.${name} = s.${name}`), ...sameBytes].join(' AND '),
    };
  }
}
