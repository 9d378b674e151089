import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { quotedIdentifier, quotedString } from '@duckdb/node-api';
import { propertiesBesides } from '../../../formats/decode/object-reader.js';
import { pieceOf } from '../../../formats/deflate/piece.js';
import { parquet } from '../../../formats/parquet/format.js';
import { columnsOf } from '../../../formats/records/cells.js';
import type { CurrentRows } from '../../../model/destination.js';
import { Payload, type Piece } from '../../../model/payload.js';
import type { Column, ObjectSchema } from '../../../model/schema.js';

const FILE_BYTES = 32 * 2 ** 20;

/** DuckDB would read the numbers of JSON and CSV through a double, so their records pass through Parquet. */
export async function asParquet(
  records: AsyncIterable<Buffer>,
  declared: ObjectSchema,
  scratch: string,
  signal: AbortSignal,
): Promise<string[]> {
  const paths: string[] = [];
  const pieces: Piece[] = [];
  // Records may have properties that their source does not declare.
  const further = new Set<string>();
  const names = columnsOf(declared).map(({ name }) => name);
  async function flush(): Promise<void> {
    const columns = [...declared.columns, ...Array.from(further, (name): Column => ({ name, type: 'any' }))];
    const schema = { ...declared, columns };
    const payload = new Payload(pieces.splice(0));
    for (const parts of (await parquet.encode({ schema, payload }, { compressed: false, signal })).files) {
      paths.push(join(scratch, randomUUID()));
      await writeFile(paths.at(-1)!, parts);
    }
  }
  for await (const lines of records) {
    for (const name of propertiesBesides(names, lines)) further.add(name);
    pieces.push(pieceOf(lines, 1));
    if (new Payload(pieces).bytes >= FILE_BYTES) await flush();
  }
  await flush();
  return paths;
}

/** The highest variation of each key, less the deleted ones. */
export function currentRowsIn(paths: string[], { key, recordFields }: ObjectSchema): CurrentRows | undefined {
  if (paths.length === 0) return undefined;
  const [variation, deleted] = [recordFields.variation, recordFields.deleted].map(quotedIdentifier);
  const files = `read_parquet([${paths.map(quotedString).join(', ')}], union_by_name = true, hive_partitioning = false)`;
  const isLatest = `row_number() OVER (PARTITION BY ${key.map(quotedIdentifier).join(', ')} ORDER BY ${variation} DESC) = 1`;
  return {
    select: `SELECT * EXCLUDE (${deleted}) FROM ${files}${key.length > 0 ? ` QUALIFY ${isLatest} AND NOT ${deleted}` : ''}`,
    paths,
  };
}
