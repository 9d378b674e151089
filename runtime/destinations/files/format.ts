import type { ObjectSchema } from '../../schema.js';
import type { Message } from '../destination.js';

export interface Format {
  /** Such as `.csv`, without that of the compression. */
  extension: string;
  /** Whether a compressed file is gzipped as a whole, rather than within. */
  gzipped: boolean;
  /** Throws `Stalled` for an object that the format cannot hold. */
  accept?(schema: ObjectSchema): void;
  encode(message: Message, compressed: boolean, signal: AbortSignal): Promise<Uint8Array[]>;
  /** From an uncompressed file to whole NDJSON lines. */
  decode(file: AsyncIterable<Buffer>, schema: ObjectSchema): AsyncIterable<Buffer>;
}
