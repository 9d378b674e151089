import { readFile } from 'node:fs/promises';
import { quotedIdentifier, quotedString } from '@duckdb/node-api';
import type { Edit } from '../../model/erasure.js';
import { linesOf } from '../../model/payload.js';
import type { ObjectSchema } from '../../model/schema.js';
import { propertiesOf } from '../records/properties.js';
import { rescueColumnOf } from '../records/rescue.js';
import { linesIn, type Scratch, tableIn } from './read/duckdb.js';

/** The values that stay are copied within DuckDB, so they keep their types whatever the schema is now. */
export async function edited(
  path: string,
  schema: ObjectSchema,
  { edit, compressed }: { edit: Edit; compressed: boolean },
  scratch: Scratch,
): Promise<Buffer> {
  async function* fates(): AsyncGenerator<string> {
    for await (const lines of linesIn(path, schema, scratch.duckdb)) {
      const fateOf = (line: Buffer): string => {
        const record = propertiesOf(line);
        const names = [...record.keys()];
        const removed = edit(record) === 'Removed';
        const emptied = names.filter((name) => !record.has(name));
        const patch = JSON.stringify(Object.fromEntries(emptied.map((name) => [name, null])));
        return `${JSON.stringify({ removed, emptied, patch })}\n`;
      };
      yield Array.from(linesOf(lines), fateOf).join('');
    }
  }
  const input = await scratch.fileOf(fates());
  const names = (await scratch.duckdb.run(`FROM ${tableIn(path)} LIMIT 0`)).columnNames();
  const rescue = rescueColumnOf(schema).name;
  const values = names.map((name) => {
    const column = quotedIdentifier(name);
    return name === rescue
      ? `if(file.${column} IS NULL, NULL, nullif(json_merge_patch(file.${column}, fate.patch)::VARCHAR, '{}')) AS ${column}`
      : `if(list_contains(fate.emptied, ${quotedString(name)}), NULL, file.${column}) AS ${column}`;
  });
  const select = `
    SELECT ${values.join(', ')}
    FROM ${tableIn(path)} AS file POSITIONAL JOIN read_ndjson(${quotedString(input)},
      columns = {removed: 'BOOLEAN', emptied: 'VARCHAR[]', patch: 'VARCHAR'}, hive_partitioning = false) AS fate
    WHERE NOT fate.removed`;
  const output = await scratch.fileOf([]);
  const compression = compressed ? 'gzip' : 'uncompressed';
  await scratch.duckdb.run(
    `COPY (${select}) TO ${quotedString(output)} (FORMAT parquet, COMPRESSION ${compression}, USE_TMP_FILE false)`,
  );
  return readFile(output);
}
