import { isDenied } from '../../../kit/triggers/dialect.js';
import { Stalled } from '../../../model/errors.js';
import { ON_MANAGED, type Server } from '../tables/server.js';
import type { LogServer } from './server.js';

const setting = ({ isMaria }: Server, assignment: string): string =>
  `Run: SET ${isMaria ? 'GLOBAL' : 'PERSIST'} ${assignment};${isMaria ? ' Put it in the option file too.' : ''} ${ON_MANAGED}`;

export function lacksReplication({ account }: Server): Stalled {
  return new Stalled(
    'ReplicationDenied',
    `The account may not read the binary log. Run: GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${account};`,
  );
}

/** Each setting or right that keeps the log from telling of every change, with its fix. */
export async function serverProblems(log: LogServer): Promise<Stalled[]> {
  const { server } = log;
  const { variables, isMaria } = server;
  const problems: Stalled[] = [];
  const wrong = (message: string): number => problems.push(new Stalled('WrongSetting', message));
  if (!log.isAtLeast(isMaria ? '10.5' : '8.0')) {
    wrong('Reading the binary log needs MySQL 8 or MariaDB 10.5. Upgrade the server, or use capture: Triggers.');
  }
  if (variables.get('log_bin') !== 'ON') {
    wrong(
      `The binary log is off. Set log_bin in the option file and restart the server, or use capture: Triggers. ${ON_MANAGED}`,
    );
  }
  if (variables.get('binlog_format') !== 'ROW') {
    const why = `Under binlog_format = ${variables.get('binlog_format')} the log does not show the changed rows.`;
    wrong(`${why} ${setting(server, "binlog_format = 'ROW'")} Sessions that are open keep the old format.`);
  }
  if (variables.get('server_id') === '0')
    wrong(`A server without an id sends no log. ${setting(server, 'server_id = 1')}`);
  try {
    await log.end().catch((error: unknown) => isDenied(error) && Promise.reject(error));
    const name = variables.has('log_replica_updates') ? 'log_replica_updates' : 'log_slave_updates';
    if (variables.get(name) !== 'ON' && (await log.isReplica())) {
      wrong(`This replica does not log what it applies. Set ${name} in the option file and restart it. ${ON_MANAGED}`);
    }
  } catch (error) {
    if (!isDenied(error)) throw error;
    problems.push(lacksReplication(server));
  }
  return problems;
}

/** Settings that capture works under, though less well. */
export function serverWarnings({ server }: LogServer): string[] {
  const { variables } = server;
  const warnings: string[] = [];
  if (variables.get('binlog_row_image') !== 'FULL') {
    const why = `Under binlog_row_image = ${variables.get('binlog_row_image')} rows must be read again by key, which is slower.`;
    warnings.push(`${why} ${setting(server, "binlog_row_image = 'FULL'")}`);
  }
  if (variables.get('binlog_checksum') === 'NONE') {
    warnings.push(
      `Without checksums, damage to the binary log can go unseen. ${setting(server, "binlog_checksum = 'CRC32'")}`,
    );
  }
  return warnings;
}

/** For whoever sets the flow up. Status does not repeat it. */
export function serverAdvice(log: LogServer): string[] {
  if (log.hasGtids) return [];
  return ['Without GTIDs the flow must reload after a failover. Set enforce_gtid_consistency and gtid_mode to ON.'];
}
