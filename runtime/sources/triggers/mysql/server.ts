import { type MysqlSession, quoteName } from '../../../connections/mysql.js';
import { Stalled } from '../../../errors.js';
import type { TableName } from '../../tables.js';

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
  'log_bin_trust_function_creators',
  'innodb_snapshot_isolation',
];
const NAME = '(\\*|`(?:[^`]|``)*`)';
const GRANT = new RegExp(`^GRANT (.+?) ON ${NAME}\\.${NAME} TO `);

export async function describeServer(session: MysqlSession): Promise<Server> {
  const variables = new Map(
    await session.query<[string, string]>('SHOW VARIABLES WHERE variable_name IN (?)', [VARIABLES]),
  );
  const isMaria = variables.get('version')!.includes('MariaDB');
  const modern = variables.get('version')!.localeCompare(isMaria ? '10.6' : '8', 'en', { numeric: true }) > 0;
  const [user] = await session.query<[string]>('SELECT CURRENT_USER()');
  // Only the account's own: on MariaDB a trigger runs without its creator's roles, and would fail the application.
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

export function requireRights({ lacks, account, variables }: Server, schema: string): void {
  const lacking = lacks(['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'CREATE', 'DROP'], { schema });
  if (lacking.length > 0) {
    throw new Stalled(
      'PermissionDenied',
      `The triggers need two tables of their own, and rights that do not come from a role. ` +
        `Run: GRANT ${lacking.join(', ')} ON ${quoteName(schema)}.* TO ${account};`,
    );
  }
  if (variables.get('log_bin') !== 'ON') return;
  if (variables.get('binlog_format') === 'STATEMENT') {
    throw new Stalled(
      'DatabaseRefused',
      'Sluice cannot write under binlog_format = STATEMENT. Set it to ROW or MIXED.',
    );
  }
  if (variables.get('log_bin_trust_function_creators') === 'OFF' && lacks(['SUPER']).length > 0) {
    throw new Stalled(
      'PermissionDenied',
      'With the binary log on, creating a trigger needs SUPER. Or run: SET GLOBAL log_bin_trust_function_creators = ON;',
    );
  }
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
