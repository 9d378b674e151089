import { createHash } from 'node:crypto';
import type { Session } from '../../../connections/postgres.js';
import { PositionLost } from '../../../errors.js';

export interface Names {
  /** As commands name it. */
  flow: string;
  /** What the flow creates in the server. Both are safe to put into SQL as they are. */
  publication: string;
  slot: string;
}

export function publicationOf(flowId: string): string {
  const readable = flowId.replace(/[^a-z0-9]/g, '_').slice(0, 34);
  return `sluice_${readable}_${createHash('sha256').update(flowId).digest('hex').slice(0, 10)}`;
}

/** Slots belong to the whole server, so theirs also tells the databases apart. */
export async function namesOf(session: Session, flowId: string): Promise<Names> {
  const publication = publicationOf(flowId);
  const [database] = await session.query<{ oid: number }>(
    'SELECT oid FROM pg_database WHERE datname = current_database()',
  );
  return { flow: flowId.split('/').at(-1)!, publication, slot: `${publication}_${database!.oid}` };
}

export function positionLost({ flow }: Names, reason: string, message: string): PositionLost {
  return new PositionLost(reason, `${message} To read everything again, run: sluice reload ${flow}`);
}
