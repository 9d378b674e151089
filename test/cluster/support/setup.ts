import { createNamespace, helmUpgrade, SYSTEM } from './cluster.js';

export async function setup() {
  await createNamespace(SYSTEM);
  await helmUpgrade();
}
