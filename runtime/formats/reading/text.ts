import { pipeline, Readable } from 'node:stream';
import { TextDecoder } from 'node:util';
import { createGunzip } from 'node:zlib';
import { Flaw, occurrences } from './records.js';

/** The first chunks, up to `length` in all, and the whole stream again. */
export async function peek<T extends string | Buffer>(
  chunks: AsyncGenerator<T>,
  length: number,
): Promise<{ head: T[]; all: AsyncGenerator<T> }> {
  const head: T[] = [];
  for (let seen = 0; seen < length;) {
    const next = await chunks.next();
    if (next.done) break;
    head.push(next.value);
    seen += next.value.length;
  }
  async function* all(): AsyncGenerator<T> {
    try {
      yield* head;
      yield* chunks;
    } finally {
      await chunks.return(undefined);
    }
  }
  return { head, all: all() };
}

/** Passes chunks through a stream. A failure on either side ends the iteration. */
export function through<T>(chunks: AsyncIterable<unknown>, stream: NodeJS.ReadWriteStream): AsyncIterable<T> {
  return pipeline(Readable.from(chunks, { highWaterMark: 1 }), stream, () => {}) as AsyncIterable<T>;
}

export async function* inflated(stored: AsyncGenerator<Buffer>): AsyncGenerator<Buffer> {
  const { head, all } = await peek(stored, 2);
  if (Buffer.concat(head).toString('hex', 0, 2) !== '1f8b') return yield* all;
  try {
    yield* through<Buffer>(all, createGunzip({ chunkSize: 2 ** 16 }));
  } catch (error) {
    const isZlibError = (error as NodeJS.ErrnoException).code?.startsWith('Z_');
    throw isZlibError ? new Flaw(undefined, 'its gzip data is cut short or damaged') : error;
  }
}

const BYTE_ORDER_MARKS = { efbbbf: 'utf-8', fffe: 'utf-16le', feff: 'utf-16be' };
const XML_DECLARATION = /^<\?xml\s[^>]*?encoding\s*=\s*["'](?!utf-?16)([\w.:-]{1,40})["']/i;

/** A byte-order mark is believed first, then the manifest, then an XML declaration. */
function decoderFor(start: Buffer, encoding: string | undefined): TextDecoder {
  const marked = Object.entries(BYTE_ORDER_MARKS).find(([mark]) => start.toString('hex', 0, 3).startsWith(mark))?.[1];
  const label = marked ?? encoding ?? XML_DECLARATION.exec(start.toString('latin1', 0, 200))?.[1] ?? 'utf-8';
  try {
    return new TextDecoder(label, { fatal: true });
  } catch {
    throw new Flaw(undefined, `there is no encoding ${label}. Set encoding to one such as windows-1252 or shift_jis`);
  }
}

/** The text of a file, without its byte-order mark. */
export async function* textOf(bytes: AsyncGenerator<Buffer>, encoding?: string): AsyncGenerator<string> {
  const { head, all } = await peek(bytes, 200);
  let line = 1;
  let decoder: TextDecoder | undefined;
  const decode = (chunk?: Buffer): string => {
    decoder ??= decoderFor(Buffer.concat(head), encoding);
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      // A chunk may begin within a character.
      const [readable] = /^\ufffd*[^\ufffd]*/.exec(new TextDecoder(decoder.encoding).decode(chunk))!;
      throw new Flaw(
        line + occurrences(readable, '\n'),
        `the text is not ${decoder.encoding.toUpperCase()}. Set encoding, such as to windows-1252, or save the file as UTF-8`,
      );
    }
  };
  for await (const chunk of all) {
    const text = decode(chunk);
    line += occurrences(text, '\n');
    yield text;
  }
  decode();
}
