import { MysqlSession, type MysqlTarget } from '../connection/index.js';
import { describeServer } from '../tables/server.js';
import { LogServer } from './server.js';

const QUERY_TIMEOUT_MS = 60_000;

export async function openLog(target: MysqlTarget, signal: AbortSignal): Promise<LogServer> {
  const session = await MysqlSession.open(target, signal, QUERY_TIMEOUT_MS);
  try {
    return new LogServer(session, await describeServer(session));
  } catch (error) {
    await session.close();
    throw error;
  }
}

export async function withLog<T>(
  target: MysqlTarget,
  signal: AbortSignal,
  work: (log: LogServer) => Promise<T>,
): Promise<T> {
  const log = await openLog(target, signal);
  return work(log).finally(() => log.session.close());
}
