import { type DatabaseType, placeInUrl } from '../../kit/database/connector.js';
import { triggerCapture } from '../../kit/database/triggers.js';
import { SCHEMA } from '../../kit/triggers/names.js';
import { logRemoval, publicationOf } from './log/names.js';

export const postgres: DatabaseType = {
  service: 'Database',
  check: async (spec, resolver, signal) => (await import('./connection/index.js')).check(spec, resolver, signal),
  placeIn: (spec, secret) => placeInUrl(secret(spec.postgres!.urlSecretRef)),
  pool: async (...args) => (await import('./connection/pool.js')).openPool(...args),
  destination: async (...args) => (await import('./destination/dialect.js')).postgresDatabase(...args),
  compare: async (...args) => (await import('./compare/dialect.js')).postgresCompare(...args),
  captures: {
    Log: {
      footprintName: publicationOf,
      removal: logRemoval,
      open: async (_, context) => (await import('./log/source.js')).openLogSource(context),
      footprints: async (...args) => (await import('./log/footprints.js')).openLogFootprints(...args),
    },
    Triggers: triggerCapture({
      dialect: async (...args) => (await import('./triggers/dialect.js')).postgresDialect(...args),
      host: async (...args) => (await import('./triggers/host.js')).postgresHost(...args),
      removal: (prefix) => `DO $$ DECLARE own regprocedure; BEGIN
  FOR own IN SELECT oid FROM pg_proc WHERE pronamespace = to_regnamespace('${SCHEMA}') AND starts_with(proname, '${prefix}_') LOOP
    EXECUTE format('DROP FUNCTION %s CASCADE', own);
  END LOOP;
  DROP TABLE IF EXISTS ${SCHEMA}.${prefix}_log, ${SCHEMA}.${prefix}_state;
END $$;`,
    }),
  },
};
