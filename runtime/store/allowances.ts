import { Notes } from './notes.js';
import type { Db } from './rows.js';
import type { Store } from './store.js';

/** By tenant: the debt of all pods' routine calls, as it was at a time and under a limit. */
const debts = new Notes<{ ms: number; at: number; dailyCalls: number }>('allowance');

export interface Account {
  tenant: string;
  dailyCalls: number;
}

export async function readDebt(db: Db, { tenant, dailyCalls }: Account): Promise<number> {
  const debt = await debts.get(db, tenant);
  if (!debt) return 0;
  const ms = dailyCalls > debt.dailyCalls ? (debt.ms * debt.dailyCalls) / dailyCalls : debt.ms;
  // A clock that was set back pays nothing off, and adds nothing.
  return Math.max(0, ms - Math.max(0, Date.now() - debt.at));
}

/** Returns the new debt. */
export function addDebt(store: Store, account: Account, more: number): Promise<number> {
  return store.transaction(async (tx) => {
    if (store.shared) await tx.selectFrom('store').select('id').forUpdate().execute();
    const ms = (await readDebt(tx, account)) + more;
    await debts.set(tx, account.tenant, { ms, at: Date.now(), dailyCalls: account.dailyCalls });
    return ms;
  });
}
