import { setImmediate } from 'node:timers/promises';
import type { Cell } from '../../formats/records/cells.js';
import type { Settled } from '../../model/destination.js';
import { Rejected, Transient } from '../../model/errors.js';
import type { Piece } from '../../model/payload.js';
import type { ObjectSchema } from '../../model/schema.js';
import { batchOf, deletedColumnsOf, keyOf, writtenOf } from './batch.js';
import type { Batch, Binding, Doubt, LockMode, Merge, Recipe, Rows, StoredColumn, TableDialect } from './dialect.js';
import { type Entry, hasOnlyWriters, type Registry } from './registry.js';
import { withRescueColumn } from './rescuing.js';
import { bindingsOf, omittedFrom, storedColumnsOf } from './table.js';

/** Bounds the memory of a delivery, the size of a statement and, unless a worker makes the batch, a pause of the main thread. */
const BATCH_BYTES = { inMainThread: 900_000, inWorker: 3_900_000 };
const FIRST_BATCH_BYTES = 450_000;

/** What an object's changes have been like. It only chooses the quickest way to apply the next. */
export interface Habits {
  /** True while every change has been an insert into a table that Sluice created. */
  onlyInserted?: boolean;
  /** Tombstones could not simply be inserted, as when a key was deleted a second time. */
  mergesTombstones?: boolean;
}

/** How one transaction tries to apply records. */
export interface Way {
  mode: LockMode;
  habits: Habits;
  /** If given, a delete that nothing older can follow leaves no tombstone. */
  settled?: () => Promise<Settled | undefined>;
}

/** The records turned out to need a more careful way, so the transaction must start again. */
export class WrongWay extends Error {}

export async function targetOf(db: TableDialect, sent: ObjectSchema, registry: Registry): Promise<Target> {
  const table = await db.describe(sent.object);
  const entry = await registry.read();
  const schema = table && entry ? withRescueColumn(sent, table, entry.claim.created) : sent;
  const bindings = table ? bindingsOf(db, schema, table) : [];
  if (!entry || bindings.length < storedColumnsOf(schema).length) {
    throw new Transient('SchemaChanged', `The table ${db.table(schema.object)}, or a column of it, was dropped.`);
  }
  return new Target(db, schema, bindings, omittedFrom(bindings, table!, entry), registry, entry, schema !== sent);
}

/** The database waits while the first part is prepared, so that is one piece. Each further one may be twice as large. */
function* partsOf(pieces: Piece[], mostBytes: number): Generator<Piece[], void> {
  let [part, bytes, enough] = [[] as Piece[], 0, FIRST_BATCH_BYTES];
  for (const piece of pieces) {
    if (piece.records === 0) continue;
    part.push(piece);
    if ((bytes += piece.bytes) < enough) continue;
    yield part;
    [part, bytes, enough] = [[], 0, Math.min(2 * enough, mostBytes)];
  }
  if (part.length > 0) yield part;
}

/** In these PostgreSQL types, equal values can be spelled differently: `a ` and `a`, `1 day` and `24 hours`. */
const hasSpellings = ({ stored }: Binding): boolean => /^(bpchar|interval|numeric|jsonb|numrange)$/.test(stored.sql);

/** An object's table, for the length of one transaction. */
export class Target {
  /** Rows are inserted directly while this holds. The first batch that the table refuses ends it. */
  expectsNewKeys = false;
  hasMetDelete = false;
  #settledBelow?: number;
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
  async write(all: Piece[], way: Way): Promise<number> {
    const { entry } = this;
    const { lastDelete } = entry;
    const parts = [...partsOf(all, BATCH_BYTES[this.db.batchOf ? 'inWorker' : 'inMainThread'])];
    let [rescued, ahead] = [0, undefined as Promise<Batch> | undefined];
    await this.#askWhatIsSettled(way);
    for (const [at, pieces] of parts.entries()) {
      const batch = await (ahead ?? this.#batchOf(pieces));
      rescued += batch.rescued;
      // An earlier batch may have deleted this row's key, and left no tombstone to say so.
      if (batch.doubts.length > 0 && this.hasMetDelete && this.#settledBelow) throw new WrongWay();
      if (batch.lastDelete !== undefined) {
        this.hasMetDelete = true;
        if (way.mode === 'Shared') throw new WrongWay();
        if (entry.lastDelete === undefined || batch.lastDelete > entry.lastDelete) entry.lastDelete = batch.lastDelete;
        await this.#askWhatIsSettled(way);
      }
      // The next batch is made while the database works on this one. A failure is thrown when it is awaited.
      ahead = parts[at + 1] && this.#batchOf(parts[at + 1]!);
      ahead?.catch(() => {});
      const overtaken = await this.#resolve(batch.doubts);
      const again = (): Promise<Batch> => this.#batchOf(pieces, overtaken);
      await this.#apply(batch.rows ? batch : await again(), again, way.habits);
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

  /** Asks once, and only for a table that has had a delete. */
  async #askWhatIsSettled(way: Way): Promise<void> {
    if (this.#settledBelow !== undefined || this.entry.lastDelete === undefined) return;
    const settled = await way.settled?.();
    this.#settledBelow = settled && hasOnlyWriters(this.entry, settled.flows) ? settled.below : 0;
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
      settledBelow: this.#settledBelow,
      overtaken,
    };
    if (db.batchOf) return db.batchOf(recipe);
    // SQLite never waits, which would starve every timer and socket.
    await setImmediate();
    return batchOf(recipe, db, (grid, rows) => grid.cellsOf(rows));
  }

  async #apply({ rows, mayRepeatKeys }: Batch, again: () => Promise<Batch>, habits: Habits): Promise<void> {
    const { deletes, tombstones, upserts } = rows!;
    if (tombstones) {
      habits.mergesTombstones ||= !(await this.registry.tryNewTombstones(tombstones));
      if (habits.mergesTombstones) await this.registry.addTombstones(tombstones);
    }
    // Deletes go first: a new row may take a unique value from a deleted one.
    if (deletes) await this.remove(deletes);
    if (!upserts) return;
    this.expectsNewKeys &&= await this.db.tryInsert!(this.schema.object, this.#written, upserts);
    if (!this.expectsNewKeys) await (mayRepeatKeys ? this.#apply(await again(), again, habits) : this.#upsert(upserts));
  }

  async #stage(bindings: Binding[], rows: Rows): Promise<string> {
    const stage = await this.db.stage(this.schema.object, bindings, rows);
    await this.db.alignKeys?.(this.schema.object, this.#key, stage);
    return stage;
  }

  /** Finds the rows that a later delete has overtaken. Removes the tombstones of the others. */
  async #resolve(doubts: Doubt[]): Promise<Set<number>> {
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
