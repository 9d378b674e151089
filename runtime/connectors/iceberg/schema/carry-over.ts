import type { Field } from '../../../formats/parquet/fields.js';
import type { RowSet } from '../../../formats/parquet/row-set.js';
import { Stalled } from '../../../model/errors.js';
import type { ObjectSchema } from '../../../model/schema.js';
import type { Change } from '../table/change.js';
import { contentsOf } from '../table/contents.js';
import type { NewFile, TableFile } from '../table/folder.js';
import { superseded } from '../table/merging.js';
import { groupsOfRecords, recordsIn } from '../table/records.js';
import type { Table } from '../table/table.js';
import type { Shape, View } from '../table/view.js';

export interface Retyping {
  schema: ObjectSchema;
  shape: Shape;
  successors: Map<Field, Field>;
  /** The source is read again, so a row whose key does not fit the new type has no more claim to its place. */
  willReload: boolean;
}

/**
 * Rewrites the table's rows with their values in the new fields. So no reader sees a column empty until the reload, and
 * a source that cannot be read again loses nothing.
 */
export async function carryOver(table: Table, view: View, change: Change, retyping: Retyping): Promise<void> {
  const { shape, successors, willReload } = retyping;
  // Old values show as their old types have them, under their new names.
  const schema = { ...retyping.schema, columns: [] };
  const renamed = (fields: Field[]): Field[] =>
    fields.flatMap((field) => (successors.has(field) ? { ...field, name: successors.get(field)!.name } : []));
  const fields = renamed(view.fields);
  const before = { ...view, fields, rescued: fields.find(({ id }) => id === view.rescued?.id) };

  function convert(file: TableFile, skipped?: RowSet): Promise<NewFile[]> {
    const isLedger = view.ledger.includes(file);
    const [from, to] = isLedger ? [view.ledgerFields, shape.ledgerFields] : [fields, shape.fields];
    const onStrays = (): void => {
      if (isLedger || willReload) return;
      const { what, removal } = table.place;
      throw new Stalled(
        'ObjectConflict',
        `${what} has keys that do not fit their new type. Set another objectName, or ${removal}.`,
      );
    };
    const groups = groupsOfRecords(recordsIn(before, file, { schema, skipped }), { schema, from, to, shape, onStrays });
    return view.folder.writeParquet(isLedger ? 'ledger' : 'data', to, groups);
  }
  async function convertAll(files: TableFile[]): Promise<NewFile[]> {
    const dead = await table.positions.deadRows(view, files);
    const converted = [];
    for (const file of files) converted.push(...(await convert(file, dead.get(file.path))));
    return converted;
  }
  const pathsOf = (files: TableFile[]): string[] => files.map(({ path }) => path);

  const hasNewKey = shape.key.some(({ id }, at) => id !== view.key[at]!.id);
  const ledger = hasNewKey ? await convertAll(view.ledger) : view.ledger;
  change.setLedger(ledger);
  const { main, staged } = view;
  if (staged.snapshot) await change.stage({ data: await convertAll(staged.data), removed: pathsOf(staged.data) });
  if (!main.snapshot) return;
  const data = await convertAll(main.data);
  // Two keys may have become one, such as "1" and "01".
  const removal = await superseded(
    table,
    { ...view, ...shape, ledger, main: contentsOf([]) },
    hasNewKey ? data : [],
    [],
  );
  await change.advance({
    data: [...data.filter(({ path }) => !removal.removed.includes(path)), ...removal.data],
    deletes: removal.deletes,
    removed: pathsOf([...main.data, ...main.deletes]),
  });
}
