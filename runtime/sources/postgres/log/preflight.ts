import { identifier, type Session } from '../../../connections/postgres.js';
import { Stalled } from '../../../errors.js';
import type { SourceTable } from '../../source.js';
import { qualifiedName } from '../../tables.js';
import { ownershipFix, type Relation, sqlName, type Storage } from '../catalog.js';
import type { Survey } from '../survey.js';
import type { Names } from './names.js';

interface Settings {
  role: string;
  database: string;
  standby: boolean;
  walLevel: string;
  replicates: boolean;
  mayPublish: boolean;
  senders: number;
  slots: number;
  slotsOfOthers: number;
  standbyNames: string;
  application: string;
}

const SETTINGS = `
  SELECT current_user AS role, current_database() AS database, pg_is_in_recovery() AS standby,
         current_setting('wal_level') AS "walLevel", current_setting('application_name') AS application,
         current_setting('synchronous_standby_names') AS "standbyNames",
         current_setting('max_wal_senders')::int AS senders, current_setting('max_replication_slots')::int AS slots,
         (SELECT count(*)::int FROM pg_replication_slots WHERE slot_name <> $1) AS "slotsOfOthers",
         rolsuper OR rolreplication OR coalesce(pg_has_role(to_regrole('rds_replication'), 'MEMBER'), false) AS replicates,
         has_database_privilege(current_database(), 'CREATE')
           OR EXISTS (SELECT FROM pg_publication WHERE pubname = $2) AS "mayPublish"
  FROM pg_roles WHERE rolname = current_user`;

/** What keeps this role from reading this server's log, each with the statement that fixes it. */
export async function serverProblems(session: Session, names: Names): Promise<Stalled[]> {
  const server = (await session.query<Settings>(SETTINGS, [names.slot, names.publication]))[0]!;
  const role = identifier(server.role);
  const restart = (setting: string): string => `Run: ALTER SYSTEM SET ${setting}; then restart the server.`;
  const problems = [
    server.standby && new Stalled('ReadOnlyServer', 'This server is a standby. Connect to its primary.'),
    server.walLevel !== 'logical' &&
      new Stalled('WrongWalLevel', `wal_level is ${server.walLevel}. ${restart('wal_level = logical')}`),
    server.senders === 0 && new Stalled('NoWalSenders', `max_wal_senders is 0. ${restart('max_wal_senders = 10')}`),
    server.slotsOfOthers >= server.slots &&
      new Stalled(
        'NoFreeSlot',
        `Every replication slot is taken. ${restart(`max_replication_slots = ${server.slots + 10}`)}`,
      ),
    !server.replicates &&
      new Stalled('PermissionDenied', `The role may not read the log. Run: ALTER ROLE ${role} REPLICATION;`),
    !server.mayPublish &&
      new Stalled(
        'PermissionDenied',
        `The role may not create a publication. Run: GRANT CREATE ON DATABASE ${identifier(server.database)} TO ${role};`,
      ),
    standbyProblem(server),
  ];
  return problems.filter((problem) => problem instanceof Stalled);
}

/** A synchronous standby holds up every commit until it confirms, and may be chosen in place of a real one. */
export function standbyProblem(server: Pick<Settings, 'standbyNames' | 'application'>): Stalled | undefined {
  const names = server.standbyNames.toLowerCase().match(/"(?:[^"]|"")*"|[^\s,()]+/g) ?? [];
  const ours = ['*', server.application.toLowerCase()];
  if (!names.some((name) => ours.includes(name.replace(/^"|"$/g, '')))) return undefined;
  return new Stalled(
    'SynchronousStandby',
    `synchronous_standby_names is '${server.standbyNames}', so commits would wait for Sluice. Name the real standbys: ` +
      `ALTER SYSTEM SET synchronous_standby_names = 'standby1, standby2'; SELECT pg_reload_conf();`,
  );
}

/** Refuses the tables that the log cannot key, or whose updates and deletes would fail once they were published. */
export function capturable(found: Survey): Survey {
  const parents = new Map(
    found.tables.flatMap(({ table, relation }) => relation.partitions.map(({ oid }) => [oid, table.name] as const)),
  );
  const tables: Survey['tables'] = [];
  const refused = [...found.refused];
  for (const candidate of found.tables) {
    const { table, relation } = candidate;
    const parent = parents.get(relation.oid);
    const error = parent
      ? new Stalled('PartitionOfPublished', `${table.name} is published as part of ${parent}. List only one of them.`)
      : (tableProblem(table, relation, found.role) ?? storageProblem(table, relation));
    if (error) refused.push({ table: table.name, error });
    else tables.push(candidate);
  }
  return { ...found, tables, refused };
}

function tableProblem({ name, key }: SourceTable, relation: Relation, role: string): Stalled | undefined {
  if (!relation.owned) {
    return new Stalled(
      'PermissionDenied',
      `Only the owner of ${name} may publish it. Run: ${ownershipFix(relation, role)}`,
    );
  }
  if (relation.kind === 'p' && !relation.indexes.some(({ primary }) => primary)) {
    return new Stalled(
      'NoUsableKey',
      `${name} has no primary key to hand down, so updates to a new partition would fail. ` +
        `Run: ALTER TABLE ${sqlName(relation)} ADD PRIMARY KEY (${key.map(identifier).join(', ')});`,
    );
  }
  const generated = relation.attributes.find((attribute) => attribute.generated && key.includes(attribute.name));
  if (generated) {
    const message = `The key column ${generated.name} of ${name} is generated, and so absent from the log.`;
    return new Stalled('NoUsableKey', `${message} Choose another key, or use capture: Triggers.`);
  }
  return undefined;
}

function storageProblem({ key }: SourceTable, relation: Relation): Stalled | undefined {
  const virtual = relation.attributes.find(({ generated }) => generated === 'v');
  for (const storage of [relation, ...relation.partitions]) {
    const [name, alter] = [qualifiedName(storage), `Run: ALTER TABLE ${sqlName(storage)}`];
    if (!storage.logged) return new Stalled('UnloggedTable', `${name} writes no log. ${alter} SET LOGGED;`);
    const fix = `${alter} REPLICA IDENTITY ${identityFor(storage, key)};`;
    if (storage.identity === 'f' && virtual) {
      const message = `Updates to ${name} would fail: its replica identity includes the virtual column ${virtual.name}.`;
      return new Stalled('NoUsableKey', `${message} ${fix}`);
    }
    if (!identityCovers(storage, key)) {
      return new Stalled('NoUsableKey', `The replica identity of ${name} does not cover its key. ${fix}`);
    }
  }
  return undefined;
}

function identityCovers({ identity, indexes }: Storage, key: string[]): boolean {
  const index = indexes.find((candidate) => (identity === 'd' ? candidate.primary : candidate.identity));
  return identity === 'f' || (identity !== 'n' && key.every((column) => index?.columns.includes(column)));
}

function identityFor({ indexes }: Storage, key: string[]): string {
  const index = indexes.find(
    ({ columns }) => columns.length === key.length && key.every((name) => columns.includes(name)),
  );
  if (!index) return 'FULL';
  return index.primary ? 'DEFAULT' : `USING INDEX ${identifier(index.name)}`;
}
