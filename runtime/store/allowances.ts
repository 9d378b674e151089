import { Notes } from './notes.js';
import type { Db } from './rows.js';
import type { Store } from './store.js';

/** By tenant: the debt of all pods' routine calls, as it was at a time. */
const debts = new Notes<{ ms: number; at: number }>('allowance');

export async function readDebt(db: Db, tenant: string): Promise<number> {
  const { ms = 0, at = 0 } = (await debts.get(db, tenant)) ?? {};
  // A clock that was set back pays nothing off, and adds nothing.
  return Math.max(0, ms - Math.max(0, Date.now() - at));
}

/** Returns the new debt. */
export function addDebt(store: Store, tenant: string, more: number): Promise<number> {
  return store.transaction(async (tx) => {
    if (store.shared) await tx.selectFrom('store').select('id').forUpdate().execute();
    const ms = (await readDebt(tx, tenant)) + more;
    await debts.set(tx, tenant, { ms, at: Date.now() });
    return ms;
  });
}
