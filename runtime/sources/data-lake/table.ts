import type { Column, RecordFields } from '../../schema.js';
import type { SourceColumn, SourceTable } from '../source.js';
import type { Setting } from './input.js';

export interface Shape {
  /** The lake's object, or whatever else the rows come from. */
  from: string;
  columns: Column[];
  key: string[];
}

/** The columns that the flow declares take the place of those found. */
export function tableOf({ object, context }: Setting, { from, columns, key }: Shape): SourceTable {
  const all = new Map([...columns, ...(object.columns ?? [])].map((column) => [column.name, column]));
  return {
    name: object.name,
    object: object.name,
    origin: `dataLake:${from}`,
    columns: [...all.values()].map((column) => withoutEarlierStamp(column, context.recordFields)),
    key,
    open: true,
  };
}

/** An object that Sluice published has record fields of its own, which the new ones replace. */
function withoutEarlierStamp(column: Column, fields: RecordFields): SourceColumn {
  return Object.values(fields).includes(column.name) ? { ...column, excluded: true } : column;
}
