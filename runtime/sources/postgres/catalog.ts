import { identifier, type Session } from '../../connections/postgres.js';
import type { ListedTable, TableName } from '../tables.js';
import type { TypeRef } from './column-types.js';

// None of these queries locks a user's table, so a migration in progress cannot hold them up.

export interface Listed extends ListedTable {
  oid: number;
}

export interface Attribute extends TypeRef {
  name: string;
  number: number;
  notNull: boolean;
  /** Stored, virtual or not generated. */
  generated: 's' | 'v' | '';
  /** A digest of the expression, if generated. */
  expression: string | null;
  /** Rows older than the column read as its default. */
  backfilled: boolean;
  /** The transaction that last altered the column. */
  version: string;
}

/** A unique index that is valid, immediate, and over plain columns of all rows. */
export interface UniqueIndex {
  name: string;
  columns: string[];
  primary: boolean;
  identity: boolean;
}

/** A table or a partition. */
export interface Storage extends TableName {
  oid: number;
  /** `relkind`: r for a table, p for a partitioned one. */
  kind: string;
  filenode: number;
  logged: boolean;
  /** `relreplident`: default, nothing, full or index. */
  identity: 'd' | 'n' | 'f' | 'i';
  indexes: UniqueIndex[];
}

export interface Relation extends Storage {
  attributes: Attribute[];
  /** At every level below. */
  partitions: Storage[];
  owner: string;
  ownerIsSuperuser: boolean;
  owned: boolean;
  readable: boolean;
  rowSecurity: boolean;
}

const LISTING = `
  SELECT c.oid, nspname AS schema, relname AS name,
         relispartition OR relkind NOT IN ('r', 'p') OR nspname = 'sluice' OR relname ~ '^_?sluice_' OR c.oid IN (
           SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e') AS "onlyByName",
         CASE WHEN $1 THEN (
           SELECT json_agg(json_build_object('schema', pn.nspname, 'name', p.relname))
           FROM pg_constraint JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
           WHERE conrelid = c.oid) END AS "references"
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
  ORDER BY nspname, relname`;

/** `tree (root, oid)`: each table of `$1` with itself and all its partitions. */
export const PARTITION_TREE = `
  WITH RECURSIVE tree (root, oid) AS (
    SELECT oid, oid FROM unnest($1::oid[]) AS oid
    UNION ALL
    SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid
    WHERE relispartition AND NOT inhdetachpending)`;

/** One statement, so that columns and files are seen as of one moment. */
const RELATIONS = `${PARTITION_TREE}
  SELECT root, c.oid, nspname AS schema, relname AS name, relkind AS kind, relfilenode AS filenode,
         relpersistence = 'p' AS logged, relreplident AS identity, pg_get_userbyid(relowner) AS owner,
         (SELECT rolsuper FROM pg_roles WHERE oid = relowner) AS "ownerIsSuperuser",
         pg_has_role(relowner, 'USAGE') AS owned, row_security_active(c.oid) AS "rowSecurity",
         has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE') AS readable,
         (SELECT coalesce(json_agg(json_build_object(
                   'name', (SELECT relname FROM pg_class WHERE oid = indexrelid),
                   'primary', indisprimary, 'identity', indisreplident,
                   'columns', ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = indkey[i])
                                    FROM generate_series(0, indnkeyatts - 1) AS i ORDER BY i)) ORDER BY indexrelid), '[]')
          FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indimmediate
                          AND indpred IS NULL AND indexprs IS NULL) AS indexes,
         (SELECT coalesce(json_agg(json_build_object(
                   'name', attname, 'number', attnum, 'typeOid', atttypid::int8, 'typmod', atttypmod,
                   'notNull', attnotnull, 'generated', attgenerated, 'backfilled', atthasmissing, 'version', a.xmin,
                   'expression', CASE WHEN attgenerated <> '' THEN (
                     SELECT encode(sha256(textsend(adbin)), 'base64') FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum) END
                 ) ORDER BY attnum), '[]')
          FROM pg_attribute a
          WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND (c.oid = root OR atthasmissing)) AS attributes
  FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
  ORDER BY c.oid <> root, c.oid`;

const FINGERPRINT = `SELECT concat_ws(' ', (SELECT r FROM pg_roles r WHERE rolname = current_user), ${[
  `pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'`,
  `pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0`,
  `pg_attrdef WHERE adrelid = ANY ($1)`,
  `pg_index WHERE indrelid = ANY ($1)`,
  `pg_constraint WHERE contype = 'f'`,
  'pg_inherits',
  'pg_namespace',
  'pg_enum',
  'pg_auth_members',
  'pg_publication',
  'pg_publication_rel',
]
  .map((rows) => `(SELECT (count(*), sum(xmin::text::int8)) FROM ${rows})`)
  .join(', ')}) AS fingerprint`;

export function sqlName({ schema, name }: TableName): string {
  return `${identifier(schema)}.${identifier(name)}`;
}

export function listTables(session: Session, withReferences: boolean): Promise<Listed[]> {
  return session.query(LISTING, [withReferences]);
}

/** Leaves out tables that no longer exist. */
export async function describeRelations(session: Session, oids: number[]): Promise<Map<number, Relation>> {
  const relations = new Map<number, Relation>();
  for (const { root, ...row } of await session.query<Omit<Relation, 'partitions'> & { root: number }>(RELATIONS, [
    oids,
  ])) {
    if (row.oid === root) {
      relations.set(root, { ...row, partitions: [] });
      continue;
    }
    const { partitions, attributes } = relations.get(root)!;
    partitions.push(row);
    for (const attribute of attributes)
      attribute.backfilled ||= row.attributes.some(({ name }) => name === attribute.name);
  }
  return relations;
}

/** Cheap to read, and different after any DDL that could bear on these tables or on which tables there are. */
export async function fingerprint(session: Session, oids: number[]): Promise<string> {
  const [row] = await session.query<{ fingerprint: string }>(FINGERPRINT, [oids]);
  return row!.fingerprint;
}

/** The statement that lets `role` act as a table's owner. Membership in a superuser would give it the whole server. */
export function ownershipFix(relation: Relation, role: string): string {
  return relation.ownerIsSuperuser
    ? `ALTER TABLE ${sqlName(relation)} OWNER TO ${identifier(role)};`
    : `GRANT ${identifier(relation.owner)} TO ${identifier(role)};`;
}
