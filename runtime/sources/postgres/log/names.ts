import { createHash } from 'node:crypto';
import type { Session } from '../../../connections/postgres.js';

/** What a flow creates in the server. Both are safe to put into SQL as they are. */
export interface Names {
  publication: string;
  slot: string;
}

/** Slots belong to the whole server, so theirs also tells the databases apart. */
export async function namesOf(session: Session, flowId: string): Promise<Names> {
  const readable = flowId.replace(/[^a-z0-9]/g, '_').slice(0, 34);
  const publication = `sluice_${readable}_${createHash('sha256').update(flowId).digest('hex').slice(0, 10)}`;
  const [database] = await session.query<{ oid: number }>(
    'SELECT oid FROM pg_database WHERE datname = current_database()',
  );
  return { publication, slot: `${publication}_${database!.oid}` };
}
