import type { FlowContext } from '../../../model/context.js';
import { SluiceError } from '../../../model/errors.js';
import type { Source } from '../../../model/source.js';
import { connect, postgresTarget, type Session, Sessions } from '../connection/index.js';
import { LOADER_SETTINGS, PostgresLoader } from '../tables/loader.js';
import type { Survey } from '../tables/survey.js';
import { Guard } from './guard.js';
import { healthOf } from './health.js';
import { type Names, namesOf, publicationOf } from './names.js';
import { pollOf } from './polling.js';
import { openPublication, serverProblems, surveyCapturable } from './preflight.js';
import { CONTROL, startReader } from './reader.js';

const KEPT_MS = 3_600_000;

/** PostgreSQL with `capture: Log`. */
export function openLogSource(context: FlowContext): Source {
  const database = context.flow.spec.source.database!;
  const target = postgresTarget(context.connection(database.connectionRef, 'postgres'), context);
  const sessions = new Sessions(target, { settings: LOADER_SETTINGS });
  // The guard may ask nothing for as long as the server is quiet, and must then act at once.
  const administration = new Sessions(target, CONTROL, KEPT_MS);
  const poll = pollOf(database.connectionRef.name, target);
  const guard = new Guard(administration, poll, publicationOf(context.flowId), database.publication !== undefined);
  const surveyTables = (session: Session, names: Names): Promise<Survey> =>
    surveyCapturable(session, database, [], openPublication(session, names));
  /** A pooler, or a pg_hba.conf, may let only ordinary connections through. */
  const tryReplication = async (signal: AbortSignal): Promise<SluiceError[]> => {
    try {
      (await connect(target, { signal, replication: true })).close();
      return [];
    } catch (error) {
      if (error instanceof SluiceError) return [error];
      throw error;
    }
  };
  return {
    start: (feed) => startReader({ context, target, sessions, guard, poll }, feed),
    loader: new PostgresLoader(sessions),
    check: (signal) =>
      administration.use(signal, async (session) => {
        const names = await namesOf(session, context);
        const problems: SluiceError[] = await serverProblems(session, names);
        if (problems.length === 0) {
          const { problem } = await healthOf(session, names);
          problems.push(...(await tryReplication(signal)), ...(problem ? [problem] : []));
        }
        const { refused } = await surveyTables(session, names);
        return [...problems, ...refused.map(({ error }) => error)];
      }),
    survey: (signal) =>
      administration.use(signal, async (session) => {
        const names = await namesOf(session, context);
        const { tables, refused, unlisted } = await surveyTables(session, names);
        const { warnings } = await healthOf(session, names);
        return { tables: tables.map(({ table }) => table), refused, unlisted, warnings };
      }),
    tend: (signal) => guard.inspect(signal),
    clock: (signal) =>
      sessions.use(signal, async (session) => {
        const [now] = await session.textRows('SELECT extract(epoch FROM clock_timestamp()) * 1000');
        return Number(now![0]);
      }),
    async close() {
      sessions.close();
      administration.close();
    },
  };
}
