import { digest } from '../../../model/digest.js';
import type { Column } from '../../../model/schema.js';
import type { SourceTable } from '../../../model/source.js';
import type { Setting } from './input.js';

export interface Shape {
  /** The lake's object, or whatever else the rows come from. */
  from: string;
  columns: Column[];
  key: string[];
  /** Columns that are left out because the record fields replace them. */
  stamps: string[];
}

/** The columns that the flow declares take the place of those found. */
export function tableOf({ object, tenant }: Setting, { from, columns, key, stamps }: Shape): SourceTable {
  const all = new Map([...columns, ...(object.columns ?? [])].map((column) => [column.name, column]));
  return {
    name: object.name,
    object: object.name,
    origin: `dataLake:${from}`,
    server: tenant.retrieval().service.endpoint.url,
    columns: [...all.values()].map((column) =>
      stamps.includes(column.name) ? { ...column, excluded: true, replaced: true } : column,
    ),
    key,
    open: true,
    settings: digest(object.columns),
  };
}

export function widened(table: SourceTable, columns: Column[]): SourceTable {
  const all = new Map(table.columns.map((column) => [column.name, column]));
  for (const column of columns) if (!all.has(column.name)) all.set(column.name, column);
  return all.size === table.columns.length ? table : { ...table, columns: [...all.values()] };
}
