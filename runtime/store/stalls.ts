import type { Problem } from '../model/errors.js';
import { type Db, type MessageRow, parsed } from './rows.js';

/**
 * For a message that a reset has brought back: the problem that stalled it, if another of its schema has met the same
 * since. A reset leaves none in Error, so that one shows that the cause is still there.
 */
export async function standingStall(
  db: Db,
  { flow, table, schemaId, problem, attempts }: MessageRow,
): Promise<Problem | undefined> {
  const last = parsed<Problem>(problem);
  if (attempts > 0 || !last?.stalled) return undefined;
  const alike = db
    .selectFrom('messages')
    .select('id')
    .where((eb) => eb.and({ flow, table, state: 'Error', schemaId, problem }));
  return (await alike.limit(1).executeTakeFirst()) && last;
}
