import type { FastifyRequest } from 'fastify';
import { markedRecords } from '../compass/records.js';
import type { Content } from '../model/content.js';
import { Refusal } from '../model/errors.js';
import { type Definition, isDocumentType } from '../store/catalog.js';

/** Every part of a multipart body, whatever its type or file name. */
export async function partsOf(request: FastifyRequest, maxBytes: number): Promise<Map<string, Buffer>> {
  if (!request.isMultipart()) throw new Refusal(415, 'The body must be multipart/form-data');
  const parts = new Map<string, Buffer>();
  let bytes = 0;
  try {
    for await (const part of request.files({ isPartAFile: () => true, limits: { fileSize: Infinity, parts: 100 } })) {
      if (parts.has(part.fieldname)) throw new Refusal(400, `${part.fieldname}: is given twice`);
      const chunks: Buffer[] = [];
      for await (const chunk of part.file as AsyncIterable<Buffer>) {
        bytes += chunk.length;
        if (bytes > maxBytes) throw new Refusal(413, `The request is larger than ${maxBytes} bytes`);
        chunks.push(chunk);
      }
      parts.set(part.fieldname, Buffer.concat(chunks));
    }
    return parts;
  } catch (error) {
    // The rest is discarded, so that a client which is still sending gets to read the answer.
    request.raw.unpipe().resume();
    throw error instanceof Refusal
      ? error
      : new Refusal(400, `The multipart body is broken: ${(error as Error).message}`);
  }
}

export function required(parts: Map<string, Buffer>, name: string): Buffer {
  const part = parts.get(name);
  if (!part) throw new Refusal(400, `${name}: is missing`);
  return part;
}

/** For a sender that gives no count. A document is one record, and a row of a delimited file may span lines. */
export async function recordsIn({ zlib, lines }: Content, definition?: Definition): Promise<number> {
  if (isDocumentType(definition?.type)) return 1;
  if (definition?.type !== 'DSV') return lines;
  let rows = 0;
  try {
    for await (const _ of markedRecords(zlib, 0, definition)) rows++;
    return rows;
  } catch {
    // The lake stores what it cannot read. Compass names the fault.
    return lines;
  }
}
