import { MAX_DOCUMENT_BYTES, rowOfDocument } from '../../../model/documents.js';
import type { CatalogObject } from '../client/catalog.js';
import type { LakeObject } from './input.js';
import { unreadable } from './ndjson.js';

/** Objects of the types BOD and ANY are documents, unless the flow gives them a key or columns. */
export function holdsDocuments({ format, key, columns }: LakeObject, definition: CatalogObject | undefined): boolean {
  return format === 'Document' || (!key && !columns && (definition?.type === 'BOD' || definition?.type === 'ANY'));
}

/** A data object as the row of one document, which is named by the object's id. */
export async function documentOf(chunks: AsyncIterable<Buffer>, id: string): Promise<string[]> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    if ((size += chunk.length) > MAX_DOCUMENT_BYTES)
      throw unreadable(id, `is larger than the ${MAX_DOCUMENT_BYTES / 2 ** 20} MiB of a document`);
    parts.push(chunk);
  }
  return rowOfDocument(id, Buffer.concat(parts));
}
