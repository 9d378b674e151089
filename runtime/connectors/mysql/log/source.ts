import type { ConnectionSpec } from '../../../../crds/index.js';
import { isDenied } from '../../../kit/triggers/dialect.js';
import type { FlowContext } from '../../../model/context.js';
import { SluiceError, Stalled } from '../../../model/errors.js';
import type { Source } from '../../../model/source.js';
import { holdsBackColumns } from '../../../model/transforms.js';
import { mysqlTarget } from '../connection/index.js';
import { mysqlLoader } from '../tables/rows.js';
import { dump, eventIn } from './dump.js';
import { serverAdvice, serverProblems, serverWarnings } from './preflight.js';
import { startReader } from './reader.js';
import type { LogServer } from './server.js';
import { withLog } from './session.js';
import { cascadeAdvice, selectGrant, type Survey, surveyTables } from './survey.js';

/** The most rows that a load reads in one statement. */
const PAGE_ROWS = 20_000;

/** MySQL and MariaDB with `capture: Log`. */
export function openLogSource(spec: ConnectionSpec, context: FlowContext): Source {
  const { metadata, spec: flow } = context.flow;
  const target = mysqlTarget(spec, context);
  const scope = { target, choice: flow.source.database! };
  const settings = {
    ...scope,
    flow: metadata.name,
    perTransaction: !context.microBatching,
    holdsBack: flow.transforms.some(holdsBackColumns),
  };
  const survey = async (log: LogServer): Promise<Survey> =>
    surveyTables(log, scope, [], await log.end().catch(() => undefined));
  /** An account with no right on the database cannot enter it, and should still learn all that it lacks. */
  const inspect = <T>(signal: AbortSignal, work: (log: LogServer) => Promise<T>): Promise<T> =>
    withLog(target, signal, work).catch((error: unknown) =>
      isDenied(error) ? withLog({ ...target, database: '' }, signal, work) : Promise.reject(error),
    );
  return {
    traceless: true,
    loader: mysqlLoader(target, PAGE_ROWS),
    start: (feed) => startReader(settings, feed),
    check: (signal) =>
      inspect(signal, async (log) => {
        const problems: SluiceError[] = await serverProblems(log);
        const { refused } = await survey(log);
        const [[entered]] = (await log.session.query('SELECT DATABASE()')) as [[string | null]];
        if (entered === null) {
          const message = `The account may not read ${target.database}. Run: ${selectGrant(log.server, target.database)}`;
          return [...problems, new Stalled('PermissionDenied', message)];
        }
        if (problems.length === 0) problems.push(...(await tryDump(log)));
        return [...problems, ...refused.map(({ error }) => error)];
      }),
    survey: (signal) =>
      inspect(signal, async (log) => {
        const found = await survey(log);
        const advice = [...serverWarnings(log), ...serverAdvice(log), ...cascadeAdvice(log.server, found.tables)];
        return { ...found, warnings: [...found.warnings, ...advice] };
      }),
    clock: (signal) => withLog(target, signal, (log) => log.now()),
    close: async () => {},
  };
}

/** The right to read the log may come from a role, and a proxy may not pass the command on. So it is tried. */
async function tryDump(log: LogServer): Promise<SluiceError[]> {
  const wire = await dump(log.session, log.server, await log.end());
  try {
    for (let packet = wire.next(); ; packet = wire.next()) {
      if (packet && eventIn(packet, log.server)) return [];
      await wire.wait();
    }
  } catch (error) {
    if (error instanceof SluiceError) return [error];
    throw error;
  } finally {
    wire.close();
  }
}
