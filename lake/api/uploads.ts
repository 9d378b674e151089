import type { FastifyRequest } from 'fastify';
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

/** For a sender that gives no count: the lines, less those above the data of a delimited file. A document is one. */
export function recordsIn({ lines }: Content, definition?: Definition): number {
  if (isDocumentType(definition?.type)) return 1;
  const { skipLines = 0, headerLine = 0 } = definition?.schema.dialect ?? {};
  return Math.max(0, lines - Math.max(skipLines, headerLine));
}
