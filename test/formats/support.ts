import { FileBytes } from '../../runtime/connectors/files/source/bytes.js';
import { type FileObject, startingColumns } from '../../runtime/connectors/files/source/columns.js';
import { Content } from '../../runtime/connectors/files/source/content.js';
import type { Reading } from '../../runtime/formats/reading/records.js';
import type { ObjectStore, StoredFile } from '../../runtime/kit/object-stores/object-store.js';
import { run, tableOf, values } from '../transform/support.js';

export type Declared = Partial<FileObject> & Pick<Reading, 'transformed'>;

/** The records of a file, as lines of JSON. Its readers get its bytes `chunkSize` at a time. */
export async function read(key: string, data: string | Buffer, declared: Declared = {}, chunkSize = 65_536) {
  const stored = Buffer.from(data);
  const bytes = new FileBytes({} as ObjectStore, { key, size: stored.length } as StoredFile, AbortSignal.abort());
  bytes.read = async function* () {
    for (let at = 0; at < stored.length; at += chunkSize) yield stored.subarray(at, at + chunkSize);
  };
  const object = { name: 'invoice', pattern: '*', ...declared };
  const content = await Content.survey(bytes, object, startingColumns(object, []), declared.transformed);
  const rows = [];
  for await (const batch of content.batches()) rows.push(...batch);
  return (await run(tableOf({}, { columns: content.columns }), values(rows))).lines;
}

export const rowsOf = async (...file: Parameters<typeof read>) => (await read(...file)).map((line) => JSON.parse(line));
