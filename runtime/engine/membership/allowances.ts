import { Counter, Gauge } from 'prom-client';
import { Allowance, fellowship } from '../../model/allowance.js';
import { addDebt, readDebt } from '../../store/allowances.js';
import { liveMembers } from '../../store/members.js';
import type { Store } from '../../store/store.js';
import { registry } from '../metrics.js';

/** Tells the other pods what this one has used of each tenant's allowance, and learns what they have. */
export async function shareAllowances(store: Store, allowances = Allowance.all): Promise<void> {
  fellowship.pods = store.shared ? Math.max(1, (await liveMembers(store)).length) : 1;
  for (const [tenant, allowance] of allowances) {
    const { unsharedMs, mostCalls } = allowance;
    const account = { tenant, dailyCalls: mostCalls };
    // Time may have paid some of it off already.
    const owedMs = Math.min(unsharedMs, allowance.debtMs);
    const debtMs = owedMs > 0 ? await addDebt(store, account, owedMs) : await readDebt(store.db, account);
    // More calls may have been made meanwhile.
    allowance.unsharedMs = Math.max(0, allowance.unsharedMs - unsharedMs);
    allowance.debtMs = debtMs + allowance.unsharedMs;
  }
}

const registers = [registry];

new Counter({
  name: 'sluice_tenant_calls_total',
  help: "This pod's calls to a tenant. Routine ones count against dailyCalls.",
  labelNames: ['tenant', 'service', 'kind'],
  registers,
  collect() {
    this.reset();
    for (const [tenant, { calls }] of Allowance.all) {
      for (const [service, counts] of calls)
        for (const [kind, count] of Object.entries(counts)) this.inc({ tenant, service, kind }, count);
    }
  },
});
new Gauge({
  name: 'sluice_tenant_daily_calls',
  help: 'The dailyCalls in force.',
  labelNames: ['tenant'],
  registers,
  collect() {
    for (const [tenant, { limits }] of Allowance.all) if (limits) this.set({ tenant }, limits.dailyCalls);
  },
});
new Gauge({
  name: 'sluice_tenant_wait_seconds',
  help: 'How long routine calls must wait for the allowance.',
  labelNames: ['tenant'],
  registers,
  collect() {
    for (const [tenant, { waitMs }] of Allowance.all) this.set({ tenant }, waitMs / 1000);
  },
});
new Gauge({
  name: 'sluice_tenant_rate_limit',
  help: "This pod's share of a tenant's rate, in calls a second.",
  labelNames: ['tenant', 'service'],
  registers,
  collect() {
    for (const [tenant, { limits }] of Allowance.all)
      for (const [service, rate] of Object.entries(limits?.rates() ?? {})) this.set({ tenant, service }, rate);
  },
});
