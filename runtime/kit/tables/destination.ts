import pLimit, { type LimitFunction } from 'p-limit';
import { buffersOf } from '../../formats/records/cells.js';
import type { FlowContext } from '../../model/context.js';
import type { Destination, Message, Receipt, Settled } from '../../model/destination.js';
import { Rejected } from '../../model/errors.js';
import type { ObjectSchema } from '../../model/schema.js';
import { answersForAll } from '../writers.js';
import { applyMessages, canShareLock, isOvertaken } from './apply.js';
import { checkDatabase } from './check.js';
import { Connections } from './connections.js';
import type { Database, TableDialect } from './dialect.js';
import { eraseFromTable } from './erase.js';
import { conversionOf, highestIn, highestVariation, linesOf } from './read-back.js';
import { hasOnlyWriters, hasRegistry, Registry } from './registry.js';
import { provideRescueColumn } from './rescuing.js';
import { prepareTable } from './table.js';
import { type Habits, type Way, WrongWay } from './target.js';

const LOAD_BYTES = 10_000_000;
/** Changes that wait together share a transaction, and so its start and its sync. */
const CHANGE_BYTES = 50_000_000;

export async function openDatabase(
  context: FlowContext,
  databaseOf: (connectionRef: { name: string }, schema?: string) => Promise<Database>,
): Promise<Destination> {
  const { source, destination } = context.flow.spec;
  const database = await databaseOf(destination.database!.connectionRef, destination.database!.schema);
  const origin = source.database && (await databaseOf(source.database.connectionRef));
  const preparer = { flowId: context.flowId, writesToSource: origin?.address === database.address };
  /** A check has no store, and only asks whether the flow could take an object over. */
  const checker = {
    flow: context.flowId,
    store: '',
    replaces: [],
    shape: '',
    revision: 0,
    mayTakeOver: !!(source.database ?? source.http),
  };
  const connections = new Connections(database);
  const queues = new Map<string, LimitFunction>();
  const habitsByObject = new Map<string, Habits>();

  /** Writers of one table queue here, because waiting for its lock in the database could time out. */
  function inTurn<T>(
    { object }: ObjectSchema,
    signal: AbortSignal,
    work: (db: TableDialect) => Promise<T>,
  ): Promise<T> {
    const name = database.writers === 'One' ? '' : object;
    if (!queues.has(name)) queues.set(name, pLimit(1));
    return queues.get(name)!(() => connections.use(signal, work));
  }

  async function apply(messages: Message[], signal: AbortSignal): Promise<Receipt> {
    const first = messages[0]!;
    const habits = habitsByObject.get(first.schema.object) ?? {};
    habitsByObject.set(first.schema.object, habits);
    const ways: Way[] = [
      { mode: 'Exclusive', habits, settled: first.settled },
      { mode: 'Exclusive', habits },
    ];
    if (database.writers === 'ManyPerTable' && canShareLock(first, habits)) ways.unshift({ mode: 'Shared', habits });
    for (;;) {
      const way = ways.shift()!;
      const work = (db: TableDialect): Promise<Receipt> => applyMessages(db, messages, way);
      try {
        return await (way.mode === 'Shared' ? connections.use(signal, work) : inTurn(first.schema, signal, work));
      } catch (error) {
        if (!(error instanceof WrongWay)) throw error;
      }
    }
  }

  /** Looking for values that do not fit is slow, so it starts only after the table has refused a row. */
  async function applyRescuing(message: Message, signal: AbortSignal): Promise<Receipt> {
    try {
      return await apply([message], signal);
    } catch (error) {
      if (!(error instanceof Rejected)) throw error;
      if (!(await inTurn(message.schema, signal, (db) => provideRescueColumn(db, message)))) throw error;
      return apply([message], signal);
    }
  }

  async function maintain(schema: ObjectSchema, { flows, below, before }: Settled, signal: AbortSignal): Promise<void> {
    const locked = <T>(work: (registry: Registry) => Promise<T>): Promise<T> =>
      inTurn(schema, signal, (db) => {
        const registry = new Registry(db, schema);
        return db.locked(registry.id, () => work(registry));
      });
    const entry = await connections.use(signal, async (db) =>
      (await hasRegistry(db)) ? new Registry(db, schema).read() : undefined,
    );
    if (!entry || !hasOnlyWriters(entry, flows)) return;
    if (schema.key.length === 0) return locked((registry) => registry.pruneMessages(before));
    for (let after = entry.lastDelete === undefined ? undefined : ''; after !== undefined;) {
      const from: string = after;
      after = await locked((registry) => registry.pruneTombstones(below, from));
    }
  }

  return {
    address: ['database', database.address, destination.database!.schema ?? ''],
    limits: { loadMessageBytes: LOAD_BYTES, changeMessageBytes: CHANGE_BYTES, sealChanges: 'ByParameters' },
    check: (schemas, signal) => checkDatabase(database, schemas, { ...preparer, writer: checker }, signal),
    prepare(schema, signal, writer) {
      database.warmUp?.();
      return inTurn(schema, signal, (db) => prepareTable(db, schema, { ...preparer, writer }));
    },
    send: (message, signal) =>
      applyRescuing(message, signal).catch(async (error: unknown) => {
        // A refused row counts as delivered if the table has a newer version, as after a fix in the source.
        const { schema, payload } = message;
        const isOneRow = error instanceof Rejected && payload.records === 1 && schema.key.length > 0;
        if (!isOneRow || !(await inTurn(schema, signal, (db) => isOvertaken(db, message)))) throw error;
      }),
    commit: apply,
    readBack: {
      visibilityDelayMs: 0,
      records: (schema, signal) => connections.stream(signal, (db) => buffersOf(linesOf(db, schema))),
      highestVariation: (schema, signal) => connections.use(signal, (db) => highestVariation(db, schema)),
      conversion: (schema, signal) => conversionOf((work) => inTurn(schema, signal, work), schema),
      isOurs: (schema, signal) =>
        connections.use(signal, async (db) => {
          const entry = (await hasRegistry(db)) ? await new Registry(db, schema).read() : undefined;
          return !!entry?.claim.created && answersForAll(context, schema.object, entry.flows, entry.claim.writers);
        }),
    },
    maintain,
    highestIn: (table, column, signal) => connections.use(signal, (db) => highestIn(db, table, column)),
    erase: (schema, erasure, signal) => eraseFromTable((work) => connections.use(signal, work), schema, erasure),
    beyondErasure:
      database.writers === 'One'
        ? undefined
        : "The server's log, backups and freed pages keep old values until it reuses or removes them.",
    close: async () => connections.close(),
  };
}
