import { sql, type UpdateObject, type UpdateQueryBuilder, type UpdateResult } from 'kysely';
import { groupBy, runsUpTo, slices } from '../model/lists.js';
import { Payload, type Piece } from '../model/payload.js';
import type { ObjectSchema } from '../model/schema.js';
import { addPiece, Batcher, type Output, ROW_BYTES, type SealRule } from './batcher.js';
import type { Db, FlowRow, MessageRow, PieceRow, SealReason, Tables } from './rows.js';
import { ROWS_PER_INSERT, upsertById } from './rows.js';

const JOINED_BYTES = 64_000;

export interface SealRules {
  load: SealRule;
  changes: SealRule;
  /** Changes are sealed as soon as they arrive. */
  atOnce: boolean;
}

export interface Touched {
  messages: MessageRow[];
  /** The messages that are new. */
  opened: MessageRow[];
}

/** Adds outputs to their tables' messages, sealing those that are due. */
export async function append(tx: Db, flow: FlowRow, outputs: Output[], rules: SealRules): Promise<Touched> {
  if (outputs.length === 0) return { messages: [], opened: [] };
  const open: MessageRow[] = [];
  for (const tables of slices([...new Set(outputs.map((output) => output.table))])) {
    const query = tx.selectFrom('messages').selectAll().where('flow', '=', flow.name).where('table', 'in', tables);
    open.push(...(await query.where('state', '=', 'Open').execute()));
  }
  const before = new Map(open.map((message) => [message.id, message.storedBytes]));
  const loading = outputs.some((output) => output.kind === 'load');
  const batcher = new Batcher(
    flow.name,
    open.filter((message) => loading || message.kind !== 'load'),
  );
  for (const output of outputs) batcher.add(output, output.kind === 'load' ? rules.load : rules.changes);
  if (rules.atOnce && !loading) batcher.closeAll('Arrival');

  const messages = [...batcher.messages];
  for (const message of messages) if (message.kind === 'load') message.sequence ??= await nextInLoad(tx, message);
  await save(tx, messages, batcher.pieces);
  const grown = messages.map(({ id, kind, storedBytes }) => ({
    kind,
    storedBytes: storedBytes - (before.get(id) ?? 0),
  }));
  await account(tx, flow.name, grown, 1);
  return { messages, opened: messages.filter(({ id }) => !before.has(id)) };
}

export async function nextInLoad(tx: Db, { flow, table }: { flow: string; table: string }): Promise<number> {
  const { loadMessages } = await tx
    .updateTable('tables')
    .set({ loadMessages: sql`"loadMessages" + 1` })
    .where('flow', '=', flow)
    .where('name', '=', table)
    .returning('loadMessages')
    .executeTakeFirstOrThrow();
  return loadMessages;
}

/** Stores a whole message, with its sizes counted from `pieces`, and adds it to the flow's share of the outbox. */
export async function insertMessage(tx: Db, fields: MessageRow, pieces: Piece[]): Promise<void> {
  const message = { ...fields, records: 0, bytes: 0, storedBytes: ROW_BYTES };
  const rows = pieces.map((piece) => addPiece(message, piece));
  await save(tx, [message], rows);
  await account(tx, message.flow, [message], 1);
}

async function save(tx: Db, messages: MessageRow[], pieces: PieceRow[]): Promise<void> {
  const growing = [
    'state',
    'records',
    'bytes',
    'storedBytes',
    'variation',
    'lastVariation',
    'batchSize',
    'sealedAt',
    'sealedBy',
  ];
  await upsertById(tx, 'messages', messages, growing);
  for (const rows of slices(joinSmall(pieces), ROWS_PER_INSERT)) await tx.insertInto('pieces').values(rows).execute();
}

/** Joins small pieces, so that thousands of tiny requests do not each cost a row, a buffer and a write. */
function joinSmall(pieces: PieceRow[]): PieceRow[] {
  const runs = [...groupBy(pieces, ({ message }) => message).values()].flatMap((own) => runsUpTo(own, JOINED_BYTES));
  return runs.map((run) => (run.length > 1 ? { ...run[0]!, ...new Payload(run).joined() } : run[0]!));
}

type Weight = Pick<MessageRow, 'kind' | 'storedBytes'>;

/** Keeps the flow's share of the outbox counted as messages come (1) and go (-1). */
export async function account(tx: Db, flow: string, weights: Weight[], sign: 1 | -1): Promise<void> {
  const total = (some: Weight[]): number => sign * some.reduce((sum, { storedBytes }) => sum + storedBytes, 0);
  await tx
    .updateTable('flows')
    .set({
      outboxBytes: sql`"outboxBytes" + ${total(weights)}`,
      loadBytes: sql`"loadBytes" + ${total(weights.filter(({ kind }) => kind === 'load'))}`,
    })
    .where('name', '=', flow)
    .execute();
}

/** Frees a message and its payload. Returns it, or undefined if it was already gone. */
export async function remove(tx: Db, id: string): Promise<MessageRow | undefined> {
  const message = await tx.deleteFrom('messages').where('id', '=', id).returningAll().executeTakeFirst();
  if (!message) return undefined;
  await tx.deleteFrom('pieces').where('message', '=', id).execute();
  await account(tx, message.flow, [message], -1);
  return message;
}

export interface OpenMessages {
  kind?: 'load' | 'changes';
  table?: string;
  /** Opened at or before the first time, or after the second, which only a clock set back explains. */
  outside?: [number, number];
}

type MessageUpdate = UpdateQueryBuilder<Tables, 'messages', 'messages', UpdateResult>;

/** The statement that seals a flow's open messages. The caller narrows it and runs it. */
export function sealing(tx: Db, flow: string, changes: UpdateObject<Tables, 'messages'>): MessageUpdate {
  const open = tx.updateTable('messages').where('state', '=', 'Open').where('flow', '=', flow);
  return open.set({ state: 'Pending', sealedAt: Date.now(), ...changes });
}

export async function sealOpen(tx: Db, flow: string, reason: SealReason, which: OpenMessages = {}): Promise<void> {
  const { kind, table, outside } = which;
  let query = sealing(tx, flow, { sealedBy: reason });
  if (kind) query = query.where('kind', '=', kind);
  if (table) query = query.where('table', '=', table);
  if (outside) query = query.where((eb) => eb('openedAt', '<=', outside[0]).or('openedAt', '>', outside[1]));
  await query.execute();
}

/**
 * Seals the messages that an earlier run left open. After a restore one may have been delivered already, and records
 * added now would be dropped as a repeat. It is dated by its opening, so that a files destination finds the first copy.
 */
export async function sealLeftOpen(tx: Db, flow: string): Promise<void> {
  await sealing(tx, flow, { sealedAt: sql`"openedAt"`, sealedBy: 'Flush' })
    .where('kind', '=', 'changes')
    .execute();
}

export async function readPayload(db: Db, id: string): Promise<Payload> {
  return new Payload(await db.selectFrom('pieces').selectAll().where('message', '=', id).orderBy('position').execute());
}

export async function saveSchemas(tx: Db, schemas: Map<string, ObjectSchema>): Promise<void> {
  // Sorted, so that two flows that share schemas cannot deadlock.
  const rows = [...schemas.keys()].sort().map((id) => ({ id, body: JSON.stringify(schemas.get(id)) }));
  for (const some of slices(rows)) {
    await tx
      .insertInto('schemas')
      .values(some)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

export async function readSchema(db: Db, id: string): Promise<ObjectSchema> {
  const { body } = await db.selectFrom('schemas').select('body').where('id', '=', id).executeTakeFirstOrThrow();
  return JSON.parse(body) as ObjectSchema;
}
