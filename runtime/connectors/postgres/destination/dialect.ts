import { availableParallelism } from 'node:os';
import pLimit from 'p-limit';
import type { ConnectionSpec } from '../../../../crds/index.js';
import { inThreads } from '../../../formats/threads.js';
import {
  addressOf,
  type Batch,
  type Binding,
  type Database,
  keysOf,
  type LockMode,
  type Merge,
  nameList,
  type Recipe,
  REWRITE_TIMEOUT_MS,
  type Rows,
  STAGE,
  STATEMENT_TIMEOUT_MS,
  type StoredColumn,
  type StoredTable,
  type TableDialect,
  type TableUse,
  type TextRow,
} from '../../../kit/tables/dialect.js';
import { isNotNewer, upsertOnConflict } from '../../../kit/tables/merge.js';
import { holdsOnServer } from '../../../kit/tables/values.js';
import type { Resolver } from '../../../model/context.js';
import { Rejected, Stalled } from '../../../model/errors.js';
import { connect, identifier, literal, postgresTarget, type Session } from '../connection/index.js';
import { isBinaryCopy } from './copy-binary.js';
import { copyTextOf } from './copy-text.js';
import { missingPostgresRights } from './rights.js';
import { readerOf, storedTypeOf, typeOf, widerType } from './types.js';
import type { Tasks } from './worker.js';
import { refuse, Writes } from './writes.js';

const inThread = inThreads<Tasks>('#postgres');
/** Reading the rows takes more than half of a pod's work, so further threads would only cost memory and their start. */
const inTurn = pLimit(Math.ceil(availableParallelism() / 2));

const MAX_NAME_BYTES = 63;
const FETCH_BYTES = 1_000_000;
const MAX_FETCH_ROWS = 2000;
const SYSTEM_COLUMNS = ['tableoid', 'xmin', 'cmin', 'xmax', 'cmax', 'ctid'];
const SETTINGS = {
  synchronous_commit: 'on',
  // Frees the lock of a publisher that has gone silent.
  idle_in_transaction_session_timeout: '60s',
  // The stage has no statistics, and scanning the whole table for each batch would make a load quadratic.
  enable_hashjoin: 'off',
  enable_mergejoin: 'off',
  // New tombstones have no statistics either, and would all be sorted for each page that is pruned.
  enable_sort: 'off',
  array_nulls: 'on',
  xmloption: 'content',
};

export function postgresDatabase(spec: ConnectionSpec, resolver: Resolver, schema?: string): Database {
  const target = postgresTarget(spec, resolver);
  const [{ host, port }] = target.servers;
  return {
    address: addressOf(host, port, target.database),
    writers: 'ManyPerTable',
    warmUp: () => void inTurn(() => inThread('nothing', undefined)).catch(() => {}),
    async connect(signal) {
      const session = await connect(target, { signal, settings: SETTINGS, queryTimeoutMs: STATEMENT_TIMEOUT_MS });
      const found = schema ?? (await session.textRows('SELECT current_schema()'))[0]![0];
      if (found) return new Postgres(session, found);
      session.close();
      throw new Stalled('SchemaMissing', "No schema on the role's search_path exists. Set the destination's schema.");
    },
  };
}

class Postgres implements TableDialect {
  readonly engine = 'PostgreSQL';
  readonly textType = 'text';
  readonly quote = identifier;
  readonly literal = literal;
  readonly typeOf = typeOf;
  readonly reader = readerOf;
  /** The stages of the present transaction, by the query that gave them their columns. */
  readonly #stages = new Map<string, string>();
  readonly #writes: Writes;

  constructor(
    private readonly session: Session,
    readonly schema: string,
  ) {
    this.#writes = new Writes(session);
  }

  get closed(): boolean {
    return this.session.closed.aborted;
  }

  table(name: string): string {
    return `${identifier(this.schema)}.${identifier(name)}`;
  }

  fold(name: string): string {
    return name;
  }

  nameProblem(name: string): string | undefined {
    if (SYSTEM_COLUMNS.includes(name)) return 'has a system column of that name';
    return name && !name.includes('\0') && Buffer.byteLength(name) <= MAX_NAME_BYTES
      ? undefined
      : `allows names of 1 to ${MAX_NAME_BYTES} bytes, without NUL`;
  }

  exactly(expression: string): string {
    return `${expression}::text COLLATE "C"`;
  }

  holds(binding: Binding): ReturnType<TableDialect['holds']> {
    return holdsOnServer(binding, true);
  }

  async query(sql: string): Promise<TextRow[]> {
    await this.#writes.answered();
    return this.session.textRows(sql);
  }

  async rewrite(text: string): Promise<void> {
    await this.#writes.answered();
    await this.session.run({ text }, REWRITE_TIMEOUT_MS).catch(refuse);
  }

  async *scan(sql: string): AsyncGenerator<TextRow> {
    await this.query(
      `BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10min'; DECLARE scan NO SCROLL CURSOR FOR ${sql}`,
    );
    for (let count = 1, rows; (rows = await this.query(`FETCH ${count} FROM scan`)).length > 0;) {
      yield* rows;
      const size = rows.reduce((sum, row) => row.reduce((more, text) => more + (text?.length ?? 0), sum), 1);
      count = Math.min(Math.ceil((FETCH_BYTES * count) / size), 4 * count, MAX_FETCH_ROWS);
    }
    await this.query('COMMIT');
  }

  async locked<T>(lock: string, work: () => Promise<T>, mode?: LockMode): Promise<T> {
    const take = mode === 'Shared' ? 'pg_advisory_xact_lock_shared' : 'pg_advisory_xact_lock';
    await this.query(`BEGIN; SELECT ${take}(hashtextextended(${literal(this.table(lock))}, 0))`);
    this.#stages.clear();
    const result = await work();
    // Deferred constraints are checked here.
    await this.query('COMMIT').catch(refuse);
    return result;
  }

  missingRights(uses: TableUse[]): Promise<string[]> {
    return missingPostgresRights(this.session, this.schema, uses);
  }

  async createSchema(): Promise<void> {
    // IF NOT EXISTS would need the right to create schemas even where this one exists.
    const found = await this.query(`SELECT 1 FROM pg_namespace WHERE nspname = ${literal(this.schema)}`);
    if (found.length === 0) await this.query(`CREATE SCHEMA ${identifier(this.schema)}`);
  }

  async describe(table: string): Promise<StoredTable | undefined> {
    // Unlike to_regclass, this needs no right on the schema.
    const oid = `(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                  WHERE nspname = ${literal(this.schema)} AND relname = ${literal(table)})`;
    const columns = await this.query(`
      SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,
             attgenerated <> '', attnotnull AND NOT atthasdef AND attidentity = ''
      FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
      WHERE attrelid = ${oid} AND attnum > 0 AND NOT attisdropped`);
    if (columns.length === 0) return undefined;
    const keys = await this.query(`
      SELECT indexrelid, attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])
      WHERE indrelid = ${oid} AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL`);
    return {
      columns: columns.map(([name, type, generated, required]) => ({
        name: name!,
        ...storedTypeOf(type!),
        generated: generated === 't',
        required: required === 't',
      })),
      keys: keysOf(keys),
    };
  }

  async addKey(table: string, key: StoredColumn[]): Promise<void> {
    await this.rewrite(`CREATE UNIQUE INDEX ON ${this.table(table)} (${nameList(this, key)})`);
  }

  async widen(table: string, binding: Binding): Promise<void> {
    const type = widerType(binding);
    if (!type) return;
    const { stored } = binding;
    const name = identifier(stored.name);
    const text = stored.sql === 'jsonb' && !stored.array && type === 'text' ? `(${name} #>> '{}')` : `${name}::text`;
    await this.rewrite(`ALTER TABLE ${this.table(table)} ALTER ${name} TYPE ${type} USING ${text}::${type}`);
  }

  batchOf(recipe: Recipe): Promise<Batch> {
    return inTurn(() => inThread('batchOf', recipe));
  }

  async stage(table: string, bindings: Binding[], rows: Rows): Promise<string> {
    const select = `SELECT ${bindings.map(({ stored }) => identifier(stored.name)).join(', ')} FROM ${this.table(table)}`;
    const known = this.#stages.get(select);
    const stage = known ?? `pg_temp.${STAGE}_${this.#stages.size}`;
    this.#stages.set(select, stage);
    const emptying = known
      ? `TRUNCATE ${stage}`
      : `CREATE TEMPORARY TABLE ${stage} ON COMMIT DROP AS ${select} WITH NO DATA`;
    await this.#copy(stage, bindings, rows, (copy) => `${emptying}; ${copy}`);
    return stage;
  }

  async tryInsert(table: string, bindings: Binding[], rows: Rows): Promise<boolean> {
    // The refusal of an earlier statement must not be taken for this one's.
    await this.#writes.answered();
    try {
      await this.#copy(this.table(table), bindings, rows, (copy) => `SAVEPOINT attempt; ${copy}; RELEASE attempt`);
      await this.#writes.answered();
      return true;
    } catch (error) {
      if (!(error instanceof Rejected)) throw error;
      await this.query('ROLLBACK TO attempt');
      return false;
    }
  }

  upsert(merge: Merge, stage: string): Promise<void> {
    return this.#writes.send(upsertOnConflict(merge, stage, 'OVERRIDING SYSTEM VALUE'));
  }

  remove(merge: Merge, stage: string): Promise<void> {
    return this.#writes.send(
      `DELETE FROM ${merge.table} AS t USING ${stage} AS s WHERE ${merge.sameKey} AND ${isNotNewer(merge)}`,
    );
  }

  close(): void {
    this.session.close();
  }

  /** `among` adds the statements that go with it. */
  #copy(table: string, bindings: Binding[], rows: Rows, among: (copy: string) => string): Promise<void> {
    const columns = bindings.map(({ stored }) => stored.name);
    const data = Array.isArray(rows) ? copyTextOf(bindings, rows) : rows;
    const copy = `COPY ${table} (${columns.map(identifier).join(', ')}) FROM STDIN (FORMAT ${isBinaryCopy(data) ? 'binary' : 'text'})`;
    return this.#writes.send(among(copy), { data, columns });
  }
}
