import { Stalled } from '../../../model/errors.js';
import type { TableName } from '../../../model/table-names.js';
import { type MysqlSession, quoteName } from '../connection/index.js';

/** What the server offers, and what our account may do on it. */
export interface Server {
  isMaria: boolean;
  /** The clause that takes a shared lock on a row or else skips it. Older servers have none. */
  shareOrSkip?: string;
  variables: Map<string, string>;
  /** As GRANT names it. */
  account: string;
  /** Those of `rights` that the account lacks on a table, on a database, or (with neither) on the server. */
  lacks: (rights: string[], on?: Partial<TableName>) => string[];
}

const VARIABLES = [
  'version',
  'log_bin',
  'binlog_format',
  'binlog_checksum',
  'binlog_row_image',
  'binlog_expire_logs_seconds',
  'binlog_expire_logs_auto_purge',
  'expire_logs_days',
  'max_binlog_total_size',
  'gtid_mode',
  'log_slave_updates',
  'log_replica_updates',
  'innodb_native_foreign_keys',
  'lower_case_table_names',
  'server_id',
  'log_bin_trust_function_creators',
  'innodb_snapshot_isolation',
  'server_uuid',
  'server_uid',
  'hostname',
];
const NAME = '(\\*|`(?:[^`]|``)*`)';
const GRANT = new RegExp(`^GRANT (.+?) ON ${NAME}\\.${NAME} TO `);

/** MariaDB has no UUID. Its recent versions derive an id from the network card and the port. */
export function instanceOf({ variables }: Server): string {
  return variables.get('server_uuid') ?? `${variables.get('hostname')} ${variables.get('server_uid') ?? ''}`;
}

export async function describeServer(session: MysqlSession): Promise<Server> {
  const variables = new Map(
    await session.query<[string, string]>('SHOW VARIABLES WHERE variable_name IN (?)', [VARIABLES]),
  );
  const isMaria = variables.get('version')!.includes('MariaDB');
  const modern = variables.get('version')!.localeCompare(isMaria ? '10.6' : '8', 'en', { numeric: true }) > 0;
  const [user] = await session.query<[string]>('SELECT CURRENT_USER()');
  // Roles do not count: MariaDB runs a trigger without them, and it would then fail the application's writes.
  const grants = (await session.query<[string]>('SHOW GRANTS FOR CURRENT_USER')).flatMap(([line]) => {
    const [, rights, schema, table] = GRANT.exec(line) ?? [];
    return rights ? [{ rights: rights.split(', '), schema: unquoted(schema!), table: unquoted(table!) }] : [];
  });
  return {
    isMaria,
    shareOrSkip: modern ? `${isMaria ? 'LOCK IN SHARE MODE' : 'FOR SHARE'} SKIP LOCKED` : undefined,
    variables,
    account: user![0].replace(
      /^(.*)@(.*)$/,
      (_, name: string, host: string) => `${quoteName(name)}@${quoteName(host)}`,
    ),
    lacks(rights, { schema, name } = {}) {
      const held = grants
        .filter((grant) => grant.schema === undefined || (schema !== undefined && isLike(schema, grant.schema)))
        .filter((grant) => grant.table === undefined || grant.table === name)
        .flatMap((grant) => grant.rights);
      return held.includes('ALL PRIVILEGES') ? [] : rights.filter((right) => !held.includes(right));
    },
  };
}

export const ON_MANAGED = 'On a managed server, set that parameter where you configure the instance.';

export function missingRights({ isMaria, lacks, account, variables }: Server, schema: string): Stalled[] {
  const missing: Stalled[] = [];
  const set = `SET ${isMaria ? 'GLOBAL' : 'PERSIST'}`;
  const lacking = lacks(['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'CREATE', 'DROP', 'TRIGGER'], { schema });
  if (lacking.length > 0) {
    const grant = `GRANT ${lacking.join(', ')} ON ${quoteName(schema)}.* TO ${account};`;
    const why = 'The triggers need two tables of their own, and rights that do not come from a role.';
    missing.push(new Stalled('PermissionDenied', `${why} Run: ${grant}`));
  }
  if (variables.get('log_bin') !== 'ON') return missing;
  if (variables.get('binlog_format') === 'STATEMENT') {
    const why = 'Sluice cannot write under binlog_format = STATEMENT.';
    missing.push(new Stalled('DatabaseRefused', `${why} Run: ${set} binlog_format = 'ROW'; ${ON_MANAGED}`));
  }
  if (variables.get('log_bin_trust_function_creators') === 'OFF' && lacks(['SUPER']).length > 0) {
    const why = 'With the binary log on, the server lets only SUPER create triggers.';
    missing.push(
      new Stalled('PermissionDenied', `${why} Run: ${set} log_bin_trust_function_creators = ON; ${ON_MANAGED}`),
    );
  }
  return missing;
}

/** The risks to the application that only a DBA can lessen. */
export function adviceFor({ isMaria, lacks, account }: Server): string[] {
  const advice: string[] = [];
  if (lacks(['TRIGGER']).length > 0) {
    advice.push(
      'A dump that is restored under another name brings the triggers along. They do nothing there, but the server ' +
        `refuses writes to the copy unless their account has TRIGGER on it. Run: GRANT TRIGGER ON *.* TO ${account};`,
    );
  }
  if (isMaria) return advice;
  advice.push(
    'MySQL cannot add or remove a trigger without queueing for its table. Sluice withdraws within milliseconds, but a ' +
      'transaction that has read the table and writes to it in that moment gets a deadlock error. Start and drop the ' +
      'flow in a quiet hour. If no transaction may ever fail, use capture: Log, which reads the binlog.',
  );
  if (lacks(['SELECT'], { schema: 'performance_schema', name: 'metadata_locks' }).length > 0) {
    advice.push(
      'Sluice queues far less often if it can see when a table is free. ' +
        `Run: GRANT SELECT ON performance_schema.metadata_locks TO ${account};`,
    );
  }
  return advice;
}

function unquoted(name: string): string | undefined {
  return name === '*' ? undefined : name.slice(1, -1).replaceAll('``', '`');
}

/** A grant may name its database by a LIKE pattern. */
function isLike(name: string, pattern: string): boolean {
  const source = pattern.replace(/\\?[^]/g, (token) => {
    if (token === '%' || token === '_') return token === '%' ? '.*' : '.';
    return token.at(-1)!.replace(/[$()*+.?[\\\]^{|}]/, '\\$&');
  });
  return new RegExp(`^${source}$`).test(name);
}
