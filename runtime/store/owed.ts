import { type Owed, OWED_KEY } from '../model/source.js';
import { type Db, parsed } from './rows.js';

/** The reloads that the sources of these flows are putting off, for each flow that has any. */
export async function owedBy(db: Db, flows: string[]): Promise<Map<string, Owed>> {
  if (flows.length === 0) return new Map();
  const rows = await db
    .selectFrom('ledger')
    .selectAll()
    .where('flow', 'in', flows)
    .where('key', '=', OWED_KEY)
    .execute();
  return new Map(rows.map(({ flow, value }) => [flow, parsed<Owed>(value)!]));
}

export async function owesReloads(db: Db, flow: string): Promise<boolean> {
  return (await owedBy(db, [flow])).has(flow);
}
