import type { PublicationFlow } from '../../../../crds/index.js';
import { foldName } from '../../../formats/reading/records.js';
import type { Column } from '../../../model/schema.js';

export type FileObject = NonNullable<PublicationFlow['spec']['source']['files']>['objects'][number];

/** Whether a later row replaces an earlier one. If not, rows are only appended, and their order means nothing. */
export const isOrdered = ({ key = [], mode }: FileObject): boolean => key.length > 0 || mode === 'Replace';

/** The key and the declared columns, which every CSV file must have. */
export function expectedNames({ key = [], columns = [] }: FileObject): string[] {
  return [...new Set([...columns.map(({ name }) => name), ...key])];
}

/** The columns that the manifest names, then those that earlier files brought. */
export function startingColumns(object: FileObject, earlier: Column[]): Column[] {
  const named = expectedNames(object).map(
    (name): Column =>
      object.columns?.find((column) => column.name === name) ?? {
        name,
        type: earlier.find((column) => column.name === name)?.type === 'any' ? 'any' : 'text',
      },
  );
  const taken = new Set(named.map(({ name }) => foldName(name)));
  const others = earlier.filter(({ name }) => !taken.has(foldName(name)));
  return [...named, ...others.map(({ name, type }): Column => ({ name, type: type === 'any' ? 'any' : 'text' }))];
}

/** Before the first file, nothing tells whether an undeclared key is CSV text or any JSON value. */
export function untypedColumns(object: FileObject): Column[] {
  const untypedKey = (object.key ?? []).map((name): Column => ({ name, type: 'any' }));
  return startingColumns(object, untypedKey);
}

/** Respells columns as the transforms name them, because transforms do not treat a space as an underscore. */
export function spelledAsNamed(object: FileObject, columns: Column[], inTransforms: string[]): Column[] {
  const named = new Set(expectedNames(object));
  return columns.map((column) => {
    const spellings = inTransforms.filter((name) => foldName(name) === foldName(column.name));
    const isMatched = spellings.some((name) => name.toLowerCase() === column.name.toLowerCase());
    return named.has(column.name) || isMatched ? column : { ...column, name: spellings[0] ?? column.name };
  });
}

/** The settings that say how to read an object's files, as a list that is empty if there are none. */
export function readingSettings(object: FileObject): object[] {
  const { name: _, pattern: _pattern, key: _key, columns: _columns, orderBy: _orderBy, mode, ...settings } = object;
  const given = Object.entries({ ...settings, mode: mode === 'Merge' ? undefined : mode });
  return given.filter(([, value]) => value !== undefined).sort(([a], [b]) => (a < b ? -1 : 1));
}
