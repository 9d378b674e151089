import { promisify } from 'node:util';
import yauzl from 'yauzl';
import { Flaw } from '../records.js';
import { textOf } from '../text.js';
import { localName, type XmlHandler, XmlParser } from '../xml-parser.js';

/** A zip file has its index at the end, so it is held whole. */
const MAX_WORKBOOK_BYTES = 64 * 2 ** 20;
const MAX_PART_BYTES = 2 ** 30;
const MAX_PARTS = 10_000;
const AS_CSV = 'Save the sheet as CSV';

export const notAWorkbook = (): Flaw =>
  new Flaw(undefined, 'it is no Excel workbook, or a damaged one. To publish it as it is, set format: Document');

/** The parts of a workbook, which are XML files in a zip file. */
export class Archive {
  private constructor(
    private readonly zip: yauzl.ZipFile,
    private readonly entries: Map<string, yauzl.Entry>,
  ) {}

  static async open(bytes: AsyncIterable<Buffer>): Promise<Archive> {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of bytes) {
      if ((size += chunk.length) > MAX_WORKBOOK_BYTES)
        throw new Flaw(undefined, `the workbook is larger than ${MAX_WORKBOOK_BYTES / 2 ** 20} MiB. ${AS_CSV}`);
      chunks.push(chunk);
    }
    return new Promise((resolve, reject) => {
      yauzl.fromBuffer(Buffer.concat(chunks), (error, zip) => {
        if (error || zip.entryCount > MAX_PARTS) return reject(notAWorkbook());
        const entries = new Map<string, yauzl.Entry>();
        zip.on('entry', (entry: yauzl.Entry) => entries.set(entry.fileName.toLowerCase(), entry));
        zip.on('error', () => reject(notAWorkbook()));
        zip.on('end', () => resolve(new Archive(zip, entries)));
      });
    });
  }

  /** Hands a part's elements to `handler`, without their prefixes. It pauses after each chunk. */
  async *stream(path: string | undefined, handler: XmlHandler): AsyncGenerator<void> {
    const entry = this.entries.get(path?.toLowerCase() ?? '');
    if (entry === undefined) throw notAWorkbook();
    if (entry.uncompressedSize > MAX_PART_BYTES)
      throw new Flaw(undefined, `a part of the workbook unpacks to more than 1 GiB. ${AS_CSV}`);
    const parser = new XmlParser({
      open: (name, attributes) => handler.open(localName(name), attributes),
      text: (text) => handler.text(text),
      close: (name) => handler.close(localName(name)),
    });
    for await (const text of textOf(this.unpacked(entry))) yield parser.write(text);
    parser.end();
  }

  async read(path: string | undefined, handler: XmlHandler): Promise<void> {
    for await (const _ of this.stream(path, handler));
  }

  private async *unpacked(entry: yauzl.Entry): AsyncGenerator<Buffer> {
    const open = promisify<yauzl.Entry, AsyncIterable<Buffer>>(this.zip.openReadStream.bind(this.zip));
    try {
      yield* await open(entry);
    } catch {
      throw notAWorkbook();
    }
  }
}
