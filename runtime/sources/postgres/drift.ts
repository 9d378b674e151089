import { isDeepStrictEqual } from 'node:util';
import type { Session } from '../../connections/postgres.js';
import type { Reload, SourceTable } from '../source.js';
import type { Attribute, Relation } from './catalog.js';
import type { DescribedType, TypeRef } from './column-types.js';

/** What is kept of a table in order to notice DDL that changes its rows without a trace. */
export type Memo = {
  oid: number;
  partitioned: boolean;
  /** The file of the table, or of each leaf partition, by OID. A rewrite or TRUNCATE replaces it. */
  files: Record<string, number>;
  columns: ColumnMemo[];
  /** Names of dropped columns, whose last values are still in the destination. */
  retired: string[];
};

type ColumnMemo = Pick<Attribute, 'name' | 'number' | 'typeOid' | 'version'> & {
  expression?: string;
  labels?: string[];
};
type Finding = Omit<Reload, 'table'>;

/** text and varchar, which hold the same values. */
const STRING_TYPES = [25, 1043];

/** Attaching a table alters all its columns. So one that is as old as its system columns shows it was never attached. */
const ATTACHED_WITH_ROWS = `
  SELECT FROM unnest($1::oid[]) AS leaf, pg_partition_ancestors(leaf) AS level
  WHERE level.relid NOT IN (SELECT relid FROM pg_partition_ancestors($2::oid))
    AND pg_relation_size(leaf) > 0 AND NOT EXISTS (
      SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
      WHERE attrelid = level.relid AND own.attinhcount > 0 AND system.attname = 'ctid'
        AND own.xmin = system.xmin AND own.cmin = system.cmin)`;

export function memoOf(relation: Relation, typeOf: (ref: TypeRef) => DescribedType, before?: SourceTable): Memo {
  const leaves = [relation, ...relation.partitions].filter(({ kind }) => kind === 'r');
  const columns = relation.attributes.map((attribute) => {
    const { name, number, typeOid, version, expression } = attribute;
    const { labels } = typeOf(attribute);
    return { name, number, typeOid, version, ...(expression && { expression }), ...(labels.length > 0 && { labels }) };
  });
  const old = before?.memo as Partial<Memo> | undefined;
  const present = new Set(columns.map(({ name }) => name));
  const names = [...(old?.retired ?? []), ...(old?.columns ?? []).map(({ name }) => name)];
  return {
    oid: relation.oid,
    partitioned: relation.kind === 'p',
    files: Object.fromEntries(leaves.map(({ oid, filenode }) => [oid, filenode])),
    columns,
    retired: names.filter((name) => !present.has(name)),
  };
}

/** Why a table must be read again after the DDL between two surveys, if it must. */
export async function drift(
  session: Session,
  before: SourceTable,
  { table, relation }: { table: SourceTable; relation: Relation },
): Promise<Reload | undefined> {
  const [old, now] = [before.memo as Memo, table.memo as Memo];
  const finding =
    identityDrift(before, table) ??
    partitionsLost(old, now) ??
    columnDrift(old, now, relation, table.key) ??
    columnsAdmitted(before, table) ??
    (await partitionsGained(session, old, now));
  return finding && { ...finding, table: table.name, message: `${table.name}: ${finding.message}.` };
}

function identityDrift(before: SourceTable, table: SourceTable): Finding | undefined {
  if ((before.memo as Memo | undefined)?.oid !== (table.memo as Memo).oid) {
    return { reason: 'TableReplaced', message: 'another table has taken this name', gap: true };
  }
  if (!isDeepStrictEqual(before.key, table.key)) return { reason: 'KeyChanged', message: 'the key changed', gap: true };
  return undefined;
}

function partitionsLost(old: Memo, now: Memo): Finding | undefined {
  if (!now.partitioned || !rewritten(old, now)) return undefined;
  return {
    reason: 'PartitionChanged',
    message: 'a partition was detached, dropped, truncated or rewritten',
    gap: true,
  };
}

/** New partitions bring no unseen rows if they are empty, or have been part of the table since they were made. */
async function partitionsGained(session: Session, old: Memo, now: Memo): Promise<Finding | undefined> {
  const gained = Object.keys(now.files).filter((oid) => !(oid in old.files));
  if (gained.length === 0) return undefined;
  // A table's first file is named after its OID.
  if (gained.some((oid) => now.files[oid] !== Number(oid))) {
    return { reason: 'PartitionChanged', message: 'a new partition was truncated or rewritten', gap: true };
  }
  if ((await session.query(ATTACHED_WITH_ROWS, [gained, now.oid])).length === 0) return undefined;
  return { reason: 'PartitionAttached', message: 'a partition was attached with rows in it', gap: false };
}

function columnDrift(old: Memo, now: Memo, relation: Relation, key: string[]): Finding | undefined {
  const byNumber = new Map(old.columns.map((column) => [column.number, column]));
  const usedNames = new Set([...old.retired, ...old.columns.map(({ name }) => name)]);
  const rewrite = rewritten(old, now);
  const changed = now.columns.filter((column, index) => {
    const was = byNumber.get(column.number);
    if (was) return (rewrite && was.version !== column.version) || redefined(was, column);
    return rewrite || relation.attributes[index]!.backfilled || column.expression || usedNames.has(column.name);
  });
  if (changed.length === 0) return undefined;
  const names = changed.map(({ name }) => name);
  const gap = names.some((name) => key.includes(name));
  return { reason: 'ColumnChanged', message: `DDL changed the values of ${names.join(', ')}`, gap };
}

/** `excludeColumnTypes` tells apart types that hold the same values, such as text and varchar. */
function columnsAdmitted(before: SourceTable, table: SourceTable): Finding | undefined {
  const withheld = new Set(before.columns.filter(({ excluded }) => excluded).map(({ name }) => name));
  const names = table.columns.filter(({ name, excluded }) => !excluded && withheld.has(name)).map(({ name }) => name);
  if (names.length === 0) return undefined;
  return { reason: 'ColumnChanged', message: `excludeColumnTypes no longer covers ${names.join(', ')}`, gap: false };
}

function redefined(was: ColumnMemo, now: ColumnMemo): boolean {
  const sameValues = was.typeOid === now.typeOid || [was, now].every(({ typeOid }) => STRING_TYPES.includes(typeOid));
  const labels = new Set(now.labels);
  const relabelled = was.labels?.some((label) => !labels.has(label)) ?? false;
  return !sameValues || relabelled || was.name !== now.name || was.expression !== now.expression;
}

function rewritten(old: Memo, now: Memo): boolean {
  return Object.entries(old.files).some(([oid, file]) => now.files[oid] !== file);
}
