import type { Result } from '../compass/result.js';
import { DELETED, KEY, VERSION } from '../compass/views.js';
import { stepsOf } from '../model/names.js';
import { identifier, literal } from '../model/sql.js';
import { type Definition, propertiesOf } from '../store/catalog.js';
import type { Cell, History, Key, Version } from './protocol.js';

const MAX_VERSIONS = 200;
const LEADING = [identifier(VERSION), identifier(DELETED), 'epoch_ms(infor.lastModified())'];

interface Stored {
  number: number;
  isDeleted: boolean;
  arrived: number;
  cells: Cell[];
}

export function historyQuery({ name, schema, properties }: Definition, key: Key): string {
  const columns = propertiesOf(schema).map((property) => property.name);
  const conditions = (properties.IdentifierPaths ?? []).map((path, index) => {
    const column = columns.find((each) => each === stepsOf(path)[0]);
    const stored = `list_extract(${identifier(KEY)}, ${index + 1})`;
    // As JSON, the text can hold any character.
    const given = `(${literal(JSON.stringify(key[index] ?? null))} ->> '$')`;
    return `${comparable(stored, column)} IS NOT DISTINCT FROM ${comparable(given, column)}`;
  });
  return `
    SELECT ${LEADING.join()}, * FROM infor.allVariations(${literal(name)})
    WHERE ${conditions.join(' AND ') || 'false'} ORDER BY 1 DESC`;
}

/** A date-time or a decimal has several spellings, and a visitor may enter any of them. */
function comparable(text: string, column?: string): string {
  if (column === undefined) return text;
  const type = `typeof(${identifier(column)})`;
  return String.raw`CASE
    WHEN ${type} LIKE 'TIMESTAMP%' THEN coalesce(try_cast(${text} AS TIMESTAMPTZ)::VARCHAR, ${text})
    WHEN ${type} LIKE 'DECIMAL%' THEN regexp_replace(${text}, '(\.\d*[1-9])0+$|\.0+$', '\1')
    ELSE ${text} END`;
}

/** Compares each version with the last one before it that was not a deletion, since a deletion may hold only the key. */
export async function historyOf(result: Result, { properties }: Definition): Promise<History> {
  const names = result.columns.slice(LEADING.length).map(({ name }) => name);
  // These differ between any two versions, or tell only what the event tells.
  const bookkeeping = [properties.VariationPath, properties.TimestampPath, properties.DeleteIndicator?.path]
    .map((path) => stepsOf(path ?? ''))
    .flatMap((steps) => (steps.length === 1 ? steps : []));
  const stored = (await result.page(0, MAX_VERSIONS + 1)).rows.map((row): Stored => {
    const [number, isDeleted, arrived, ...cells] = result.cellsOf(row);
    return { number: Number(number), isDeleted: isDeleted === 'true', arrived: Number(arrived), cells };
  });

  const versions = stored.map((version, index): Version => {
    const earlier = version.isDeleted ? undefined : stored.slice(index + 1).find(({ isDeleted }) => !isDeleted);
    const fields = names.map((name, column) => {
      const [value = null, before = null] = [version.cells[column], earlier?.cells[column]];
      return earlier && before !== value && !bookkeeping.includes(name) ? { name, value, before } : { name, value };
    });
    const event = eventOf(
      version,
      stored[index + 1],
      fields.some((field) => 'before' in field),
    );
    return { number: version.number, arrived: version.arrived, event, fields };
  });
  // The oldest of a history that was cut short has nothing to be compared with.
  return {
    versions: versions.at(-1)?.number === 1 || versions.length === 1 ? versions : versions.slice(0, -1),
    total: result.rows,
  };
}

function eventOf({ isDeleted, number }: Stored, previous: Stored | undefined, hasChanges: boolean): Version['event'] {
  if (isDeleted) return 'Deleted';
  if (number === 1) return 'Created';
  if (previous?.isDeleted) return 'Restored';
  return hasChanges || !previous ? 'Changed' : 'Unchanged';
}
