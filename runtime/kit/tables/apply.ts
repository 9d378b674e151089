import { type Cell, columnsOf } from '../../formats/records/cells.js';
import { rowsOf } from '../../formats/records/grid.js';
import { inflated } from '../../formats/records/inflate.js';
import type { Message, Receipt } from '../../model/destination.js';
import type { Piece } from '../../model/payload.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { TableDialect } from './dialect.js';
import { Registry } from './registry.js';
import { bindingsOf } from './table.js';
import { type Habits, Target, targetOf, type Way } from './target.js';

/** Applies messages of one schema in one transaction. The object's lock keeps its tombstones and rows in step. */
export function applyMessages(db: TableDialect, messages: Message[], way: Way): Promise<Receipt> {
  const { mode, habits } = way;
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
    try {
      return { rescued: await target.write(pieces, way) };
    } finally {
      if (kind === 'changes' && habits.onlyInserted !== false)
        habits.onlyInserted = target.expectsNewKeys && !target.hasMetDelete;
    }
  };
  return db.locked(registry.id, apply, mode);
}

/** Whether the table holds a newer version of a message's one row, so that applying it could change nothing. */
export function isOvertaken(db: TableDialect, { schema, payload }: Message): Promise<boolean> {
  const registry = new Registry(db, schema);
  return db.locked(registry.id, async () => {
    const target = await targetOf(db, schema, registry);
    return target.holdsNewer(rowsOf(inflated(payload.pieces), columnsOf(target.schema)));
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
