import { Flaw } from './records.js';
import { textOf } from './text.js';
import { localName, XmlParser } from './xml-parser.js';

/** The ApplicationArea comes first, and is short. */
const SEARCHED_BYTES = 2 ** 16;
const BODID = /^infor-nid:[^:]*:([^:]*):([^:]*):(.*):([^:?]*)\?(.*)$/s;

/** What ION's headers take from a Business Object Document. */
export interface BodHeaders {
  accountingEntity?: string;
  location?: string;
  documentId?: string;
  revisionId?: string;
  variationId?: bigint;
}

/** `infor-nid:<tenant>:<accountingEntity>:<location>:<documentId>:<revisionId>?<Noun>&verb=<Verb>&variationID=<n>` */
function headersIn(bodId: string): BodHeaders {
  const [, accountingEntity, location, documentId, revisionId, query = ''] = BODID.exec(bodId.trim()) ?? [];
  const parts = Object.entries({ accountingEntity, location, documentId, revisionId });
  const digits = /(?:^|&)\s*variationID\s*=\s*(\d{1,19})\s*(?:&|$)/i.exec(query)?.[1];
  return {
    ...Object.fromEntries(parts.flatMap(([name, part]) => (part?.trim() ? [[name, part.trim()]] : []))),
    ...(digits && BigInt(digits) < 2n ** 63n && { variationId: BigInt(digits) }),
  };
}

/** Undefined for a document that is no BOD, which is XML whose root holds an ApplicationArea. */
export async function bodHeadersOf(content: Buffer): Promise<BodHeaders | undefined> {
  const path: string[] = [];
  let bodId: string | undefined;
  const parser = new XmlParser({
    open(name) {
      if (path.push(localName(name)) === 2 && path[1] === 'ApplicationArea') bodId ??= '';
    },
    text(text) {
      if (path.length === 3 && path[1] === 'ApplicationArea' && path[2] === 'BODID') bodId += text;
    },
    close: () => void path.pop(),
  });
  try {
    let isEmpty = true;
    for await (const text of textOf(beginningOf(content))) {
      parser.write(isEmpty ? text.trimStart() : text);
      isEmpty = false;
    }
  } catch (error) {
    // A document travels whatever is in it, and the part that was searched may end anywhere.
    if (!(error instanceof Flaw)) throw error;
  }
  return bodId === undefined ? undefined : headersIn(bodId);
}

/** In small pieces, so that a bad byte further on hides nothing before it. */
async function* beginningOf(content: Buffer): AsyncGenerator<Buffer> {
  for (let at = 0; at < Math.min(content.length, SEARCHED_BYTES); at += 256) yield content.subarray(at, at + 256);
}
