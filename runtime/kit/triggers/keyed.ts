import { type SluiceError, Stalled } from '../../model/errors.js';
import type { Reload, SourceTable, ValueRows } from '../../model/source.js';
import type { Findings } from '../selection.js';
import type { Cell, Watched } from './dialect.js';

/** A page of rows ends once it holds this much. */
export const PAGE_BYTES = 1_000_000;

export function valueRows(table: SourceTable, rows: Cell[][]): ValueRows {
  return { format: 'values', table, rows, count: rows.length };
}

export function deleteRows(table: SourceTable, keys: Cell[][]): ValueRows {
  const places = table.columns.map(({ name }) => table.key.indexOf(name));
  const rows = keys.map((key) => places.map((place) => key[place] ?? null));
  return { ...valueRows(table, rows), deletes: [...rows.keys()] };
}

export function sizeOf(row: Cell[]): number {
  return row.reduce((sum, cell) => sum + (cell?.length ?? 0) + 4, 0);
}

export function notUnique({ name, key }: SourceTable): SluiceError {
  return new Stalled(
    'NoUsableKey',
    `No unique index of ${name} covers its key (${key.join(', ')}) in every row. Add one, or choose another key.`,
  );
}

/** A table for which `watch` throws `Stalled` is refused, and holds up no other. */
export function surveyOf<Table extends { name: string }, Found = Watched>(
  { selected, refused, warnings, unlisted }: { selected: Table[] } & Findings,
  watch: (table: Table, warnings: string[]) => Found,
): Findings & { tables: Found[] } {
  const survey = { tables: [] as Found[], refused: [...refused], warnings: [...warnings], unlisted };
  for (const table of selected) {
    try {
      survey.tables.push(watch(table, survey.warnings));
    } catch (error) {
      if (!(error instanceof Stalled)) throw error;
      survey.refused.push({ table: table.name, error });
    }
  }
  return survey;
}

/** Reloads a table with new or changed columns: a default fills them without a write that triggers could log. */
export function newColumns(before: SourceTable, table: SourceTable): Reload | undefined {
  const old = new Map(before.columns.map((column) => [column.name, JSON.stringify(column)]));
  const changed = table.columns.filter((column) => !column.excluded && old.get(column.name) !== JSON.stringify(column));
  if (changed.length === 0) return undefined;
  const message = `${table.name} has new or changed columns: ${changed.map(({ name }) => name).join(', ')}.`;
  return { table: table.name, reason: 'ColumnChanged', message, gap: false };
}
