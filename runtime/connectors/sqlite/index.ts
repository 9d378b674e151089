import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import type { ConnectionSpec } from '../../../crds/index.js';
import type { DatabaseType } from '../../kit/database/connector.js';
import { triggerCapture, TWO_STEPS } from '../../kit/database/triggers.js';
import type { Resolver } from '../../model/context.js';

const pathOf = (spec: ConnectionSpec, resolver: Resolver): string => resolver.path(spec.sqlite!.path);

export const sqlite: DatabaseType = {
  service: 'Database',
  async check(spec, resolver, signal, { flows, isRead }) {
    // A destination creates its file, and a source needs one.
    if (flows.length === 0 || isRead || existsSync(pathOf(spec, resolver)))
      return (await import('./connection/index.js')).check(spec, resolver, signal);
    return (await import('../../kit/object-stores/directory.js')).checkFolder(
      resolver.path(dirname(spec.sqlite!.path)),
    );
  },
  destination: async (...args) => (await import('./destination/dialect.js')).sqliteDatabase(...args),
  compare: async (spec, resolver) => (await import('./compare/dialect.js')).sqliteCompare(pathOf(spec, resolver)),
  captures: {
    Triggers: triggerCapture({
      dialect: async (spec, resolver, bundle) =>
        (await import('./triggers/dialect.js')).sqliteDialect(pathOf(spec, resolver), bundle),
      host: async (spec, resolver, signal) =>
        (await import('./triggers/host.js')).sqliteHost(pathOf(spec, resolver), signal),
      removal: (prefix) => `${TWO_STEPS}
SELECT 'DROP ' || upper(type) || ' ' || name || ';' AS statement FROM sqlite_schema
WHERE name GLOB '${prefix}_*' ORDER BY type = 'table';`,
    }),
  },
};
