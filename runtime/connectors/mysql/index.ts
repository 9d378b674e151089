import { type DatabaseType, placeInUrl } from '../../kit/database/connector.js';
import { triggerCapture, TWO_STEPS } from '../../kit/database/triggers.js';
import { isCheckpoint } from './log/position.js';
import { isOwnTrigger } from './triggers/ownership.js';

const QUOTED_SCHEMA = "'`', REPLACE(trigger_schema, '`', '``'), '`'";

export const mysql: DatabaseType = {
  service: 'Database',
  check: async (spec, resolver, signal) => (await import('./connection/index.js')).check(spec, resolver, signal),
  placeIn: (spec, secret) => placeInUrl(secret(spec.mysql!.urlSecretRef)),
  compare: async (...args) => (await import('./compare/dialect.js')).mysqlCompare(...args),
  destination: async (...args) => (await import('./destination/dialect.js')).mysqlDatabase(...args),
  captures: {
    Log: {
      footprintName: (flowId) => flowId,
      wrote: isCheckpoint,
      open: async (...args) => (await import('./log/source.js')).openLogSource(...args),
      footprints: async (...args) => (await import('./log/backlog.js')).openLogBacklog(...args),
    },
    Triggers: triggerCapture({
      dialect: async (...args) => (await import('./triggers/dialect.js')).mysqlDialect(...args),
      host: async (...args) => (await import('./triggers/host.js')).mysqlHost(...args),
      removal: (prefix) => `${TWO_STEPS}
SELECT statement FROM (
  SELECT 1 AS step, CONCAT('DROP TRIGGER ', ${QUOTED_SCHEMA}, '.', trigger_name, ';') AS statement
  FROM information_schema.triggers WHERE ${isOwnTrigger(prefix, 'DATABASE()')}
  UNION ALL SELECT 2, 'DROP TABLE IF EXISTS ${prefix}_log, ${prefix}_state;') AS removal ORDER BY step;`,
    }),
  },
};
