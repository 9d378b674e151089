import { createHash } from 'node:crypto';
import { linesOf, type Payload } from './payload.js';
import type { SourceTable } from './source.js';

// Between its source and its destination a document is a record like any other, so that it is stored, retried and
// passed through topics as rows are.

/** In Base64 it must fit a record. */
export const MAX_DOCUMENT_BYTES = 32 * 2 ** 20;

export interface Document {
  /** A digest of its name and its content. */
  id: string;
  /** The name of its file, or whatever else its source calls it. */
  name: string;
  content: Buffer;
}

/** What every table of documents has. */
export const DOCUMENTS: Pick<SourceTable, 'columns' | 'key' | 'documents'> = {
  columns: [
    { name: 'id', type: 'text' },
    { name: 'name', type: 'text' },
    { name: 'content', type: 'binary' },
  ],
  key: ['id'],
  documents: true,
};

export const documentsAmong = (objects: { name: string; format?: string }[]): string[] =>
  objects.filter(({ format }) => format === 'Document').map(({ name }) => name);

export function rowOfDocument(name: string, content: Buffer): string[] {
  const id = createHash('sha256').update(JSON.stringify(name)).update(content).digest('hex').slice(0, 32);
  return [id, name.toWellFormed(), content.toString('base64')];
}

export async function documentsIn(payload: Payload): Promise<Document[]> {
  const documents: Document[] = [];
  for await (const lines of payload.ndjson()) {
    for (const line of linesOf(lines)) {
      const { id, name, content } = JSON.parse(line.toString()) as Record<keyof Document, string>;
      documents.push({ id, name, content: Buffer.from(content, 'base64') });
    }
  }
  return documents;
}
