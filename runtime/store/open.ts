import { Stalled } from '../model/errors.js';
import type { Plan } from '../model/plan.js';
import { carryOver } from './carry-over.js';
import { hasEmbeddedStore, openEmbedded, probeEmbedded } from './embedded.js';
import { STORE_FORMAT } from './migrations.js';
import { openShared, probeShared } from './shared.js';
import { Store } from './store.js';

/** Whether `openStore` would neither create nor migrate a store. Throws if a shared one cannot be used. */
export async function isStoreCurrent(plan: Plan, directory: string | undefined): Promise<boolean> {
  if (plan.publisher.spec.state.postgres) return (await probeShared(plan)) >= STORE_FORMAT;
  return directory !== undefined && probeEmbedded(directory) >= STORE_FORMAT;
}

export async function openStore(plan: Plan, directory: string): Promise<Store> {
  const backend = plan.publisher.spec.state.postgres ? await openShared(plan) : await openEmbedded(directory);
  try {
    if (backend.shared && hasEmbeddedStore(directory)) await carryOver(directory, backend.db);
    const { id, moved } = await backend.db.selectFrom('store').selectAll().executeTakeFirstOrThrow();
    if (!moved) return new Store(backend, id);
    throw new Stalled('StoreMoved', `The store in ${directory} has moved to PostgreSQL. Put state.postgres back.`);
  } catch (error) {
    await backend.db.destroy();
    throw backend.classify(error);
  }
}
