import type { Present } from '../../model/destination.js';
import { sourceNameOf } from '../../model/fields.js';
import { wasDelivered } from '../../store/deliveries.js';
import { definitionOf, type TableRow } from '../../store/rows.js';
import { tablesFilling } from '../../store/tables.js';
import { layoutOf } from '../../transform/layout.js';
import type { Flow } from '../flow.js';

/** The tables that fill the same object as this one, itself included. Only a `schemaColumn` makes them several. */
async function sharersOf(flow: Flow, row: TableRow): Promise<TableRow[]> {
  const { object, constant } = definitionOf(row);
  return constant ? tablesFilling(flow.db, flow.name, object) : [row];
}

/** The tables of this one's object that wait for a load, or are being loaded. */
export async function loadingWith(flow: Flow, row: TableRow | undefined): Promise<string[]> {
  const sharers = row?.definition ? await sharersOf(flow, row) : [];
  return sharers.flatMap(({ name, phase }) => (['Pending', 'Loading', 'Delivering'].includes(phase) ? name : []));
}

/** Where tables that share an object differ in a column, the first decides. */
export async function presentOf(flow: Flow, row: TableRow): Promise<Present> {
  const present: Present = {
    columns: [],
    identities: [],
    timestamp: flow.context.recordFields.timestamp,
    wasDelivered: await wasDelivered(flow.db, row),
  };
  const names = new Set<string>();
  for (const sharer of await sharersOf(flow, row)) {
    const plan = await flow.plan(definitionOf(sharer));
    const { identity } = plan.table;
    const { columns } = await layoutOf(plan);
    for (const [at, column] of plan.schema.columns.entries()) {
      if (names.has(column.name.toLowerCase())) continue;
      const field = columns[at];
      const number = field && identity?.columns[field.cell];
      names.add(column.name.toLowerCase());
      present.columns.push(column);
      present.identities.push(number ? `${identity!.table}.${number}` : field && `:${sourceNameOf(plan.table, field)}`);
    }
  }
  return present;
}
