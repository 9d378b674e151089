import { posix } from 'node:path';
import { takingDocuments } from '../../kit/documents.js';
import { segmentOf } from '../../kit/object-stores/object-store.js';
import { openObjectStore } from '../../kit/object-stores/open.js';
import type { FlowContext } from '../../model/context.js';
import type { Destination } from '../../model/destination.js';
import { openFiles } from './destination/index.js';

/** File systems allow 255. */
const MAX_NAME_BYTES = 200;

/** The last part of a name, without what a file system would refuse or hide. A long one keeps its end. */
function fileNameOf(name: string): string {
  const safe = posix.basename(name).replaceAll(/[\p{Cc}\\:*?"<>|]|^\./gu, '_') || 'document';
  const bytes = Buffer.from(safe);
  return bytes.length > MAX_NAME_BYTES ? `_${bytes.subarray(-MAX_NAME_BYTES).toString()}` : safe;
}

/** A document is written as it is, in a folder named by its id. So it is there once, however often it is sent. */
export async function openFilesAndDocuments(context: FlowContext): Promise<Destination> {
  const rows = await openFiles(context);
  const connection = context.connection(context.flow.spec.destination.files!.connectionRef, 'files', 's3');
  const store = await openObjectStore(connection, context);
  const destination = takingDocuments(rows, {
    ready:
      async ({ id, name, content }, { schema }) =>
      (signal) =>
        store.create(`${segmentOf(schema.object)}/${id}/${fileNameOf(name)}`, [content], signal),
  });
  return { ...destination, close: () => destination.close().finally(() => store.close()) };
}
