import picomatch from 'picomatch';
import type { PublicationFlow } from '../../crds/index.js';
import { Stalled } from '../errors.js';
import type { SourceTable } from '../sources/source.js';
import { parseName, type TableEntry } from '../sources/tables.js';

/**
 * A transform with a misspelt object would publish what it was to exclude. Throws `Stalled` for one that is surely a
 * mistake, and returns a warning for each whose table may be yet to come.
 */
export function checkStrays({ source, transforms }: PublicationFlow['spec'], tables: SourceTable[]): string[] {
  const listed = (source.files ?? source.rest ?? source.dataLake)?.objects.map(({ name }) => name);
  const objects = new Set(listed ?? tables.map(({ object }) => object));
  return transforms.flatMap(({ object: wanted }, index) => {
    if (objects.has(wanted) || picomatch.scan(wanted).isGlob) return [];
    const message = `transforms[${index}] names the object ${wanted}, which the flow does not have.`;
    const meant = tables.find(({ name, object }) =>
      [name, parseName(name).name, object].some((each) => each.toLowerCase() === wanted.toLowerCase()),
    );
    if (meant) throw new Stalled('UnknownObject', `${message} Write ${meant.object}.`);
    if (source.topic) return [];
    if (!source.database?.tables.some((entry) => mayGive(entry, wanted)))
      throw new Stalled('UnknownObject', `${message} Correct it, or remove it.`);
    return message;
  });
}

function mayGive({ name: pattern, objectName = '{table}', includeRelated }: TableEntry, object: string): boolean {
  const { schema, name } = parseName(pattern);
  const template = objectName.replaceAll('{table}', () => name).replaceAll('{schema}', () => schema || '*');
  return includeRelated || picomatch.isMatch(object, template, { nocase: true, dot: true });
}
