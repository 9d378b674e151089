import { type Refusal, type Selected, type Selection, selectTables, sourceTable } from '../../../kit/selection.js';
import { notUnique } from '../../../kit/triggers/keyed.js';
import { Stalled } from '../../../model/errors.js';
import type { Json } from '../../../model/schema.js';
import type { SourceTable } from '../../../model/source.js';
import { parseName, qualifiedName, type TableChoice } from '../../../model/table-names.js';
import type { MysqlSession, MysqlTarget } from '../connection/index.js';
import { type Described, describeTables, type Listed, listTables } from './catalog.js';
import { instanceOf, type Server } from './server.js';
import { columnOf } from './values.js';

/** The statement that grants what the account lacks on a database, if it lacks anything. */
type GrantOn = (schema: string) => string | undefined;

/** The tables that a flow chooses, and a description of them and of all that cascade into them. */
export async function chooseTables(
  session: MysqlSession,
  choice: TableChoice,
  database: string,
  known: SourceTable[],
  grantOn: GrantOn,
): Promise<{ selection: Selection<Listed>; tables: Map<string, Described> }> {
  const elsewhere = choice.tables.some(({ name }) => name.includes('.') && !name.startsWith(`${database}.`));
  const related = choice.tables.some((entry) => entry.includeRelated);
  const listing = await listTables(session, elsewhere ? undefined : database, related);
  const selection = selectTables(choice, listing, [database], known);
  const chosen = selection.selected.map(({ listed }) => listed);
  const hidden = new Map(hiddenTables(choice, database, listing, grantOn).map((refusal) => [refusal.table, refusal]));
  selection.refused = [...selection.refused.filter(({ table }) => !hidden.has(table)), ...hidden.values()];
  return { selection, tables: await describeTables(session, chosen) };
}

/** To an account without rights, the tables that the flow names in another database seem not to exist. */
function hiddenTables(choice: TableChoice, database: string, listing: Listed[], grantOn: GrantOn): Refusal[] {
  const visible = new Set(listing.map(qualifiedName));
  const schemas = new Set(listing.map(({ schema }) => schema));
  return choice.tables.flatMap(({ name: entry }) => {
    const { schema, name } = parseName(entry);
    if (['', database].includes(schema) || schema.includes('*')) return [];
    const seen = name.includes('*') ? schemas.has(schema) : visible.has(qualifiedName({ schema, name }));
    const fix = seen ? undefined : grantOn(schema);
    return fix ? { table: entry, error: new Stalled('PermissionDenied', `${entry} cannot be seen. Run: ${fix}`) } : [];
  });
}

/** Throws `Stalled` for a table without a usable key. `marks` join the `Memo`. */
export function tableOf(
  { choice, target, server }: { choice: TableChoice; target: MysqlTarget; server: Server },
  selected: Selected,
  described: Described,
  marks: Record<string, Json | undefined>,
): SourceTable {
  const required = new Set<string | null>(
    described.columns.filter(({ nullable }) => !nullable).map(({ name }) => name),
  );
  const unique = described.indexes.filter((index) => index.unique && index.columns.every((name) => required.has(name)));
  const table = sourceTable(choice, selected, {
    database: `mysql:${target.database}`,
    server: `${target.host}:${target.port}`,
    instance: instanceOf(server),
    columns: described.columns.map(({ name, type }) => columnOf(name, type)),
    primaryKey: (unique[0]?.columns ?? []) as string[],
  });
  const nullable = table.key.find((name) => !required.has(name));
  if (nullable)
    throw new Stalled('NoUsableKey', `The key column ${nullable} of ${table.name} may be NULL. Make it NOT NULL.`);
  const order = unique.find(({ columns }) => columns.every((name) => table.key.includes(name!)))?.columns;
  if (!order) throw notUnique(table);
  return { ...table, memo: { order: order as string[], ...marks } };
}
