import type { ConnectionSpec } from '../../../../crds/index.js';
import { type Bundle, isDenied, type TriggerDialect } from '../../../kit/triggers/dialect.js';
import { Journal } from '../../../kit/triggers/journal.js';
import type { Resolver } from '../../../model/context.js';
import { mysqlTarget } from '../connection/index.js';
import { type FilesOf, logVersion, readFiles } from './drift.js';
import { connectTo, flowSession } from './host.js';
import { mysqlLoader } from '../tables/rows.js';
import { describeServer, missingRights } from '../tables/server.js';
import { surveyTables } from './survey.js';
import { ownTable } from './triggers.js';

export function mysqlDialect(spec: ConnectionSpec, resolver: Resolver, bundle: Bundle): TriggerDialect {
  const target = mysqlTarget(spec, resolver);
  const home = { database: target.database, prefix: bundle.prefix };
  return {
    loader: () => mysqlLoader(target, bundle.uploadLimit),
    async connect(signal) {
      const connected = await connectTo(target, signal).catch((error: unknown) =>
        // An account with no right on the database cannot enter it, and should still learn all that it lacks.
        isDenied(error)
          ? connectTo({ ...target, database: '' }, signal).then((outside) => ({ ...outside, target }))
          : Promise.reject(error),
      );
      const { session } = connected;
      const flow = flowSession(connected, home.prefix);
      let filesOf: FilesOf = () => undefined;
      return {
        ...flow,
        missingRights: async () => missingRights(connected.server, target.database),
        logVersion: () => logVersion(session, ownTable(home, 'log'), filesOf),
        async survey(known) {
          const server = await describeServer(session);
          filesOf = await readFiles(session, server);
          return surveyTables({ ...home, server, filesOf, session, target, bundle, journal: new Journal(flow) }, known);
        },
      };
    },
    close() {},
  };
}
