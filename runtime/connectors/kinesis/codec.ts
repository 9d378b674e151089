import { isSafeNumber, parse, stringify } from 'lossless-json';
import { deflate, inflate } from 'pako';

/** A number where that is exact, else a bigint. */
type Long = number | bigint;

export interface AdditionalProperties {
  accountingEntity?: string;
  location?: string;
  documentId?: string;
  variationId?: Long;
  revisionId?: string;
  batchId?: string;
  batchSequence?: Long;
  batchSize?: Long;
  batchRevision?: Long;
  batchAbortIndicator?: boolean;
  instances?: Long;
  source?: string;
  [custom: `custom_${string}`]: string;
}

export interface Headers {
  documentName: string;
  messageId: string;
  fromLogicalId: string;
  toLogicalId: string;
  additionalProperties: AdditionalProperties;
}

export interface DecodedRecord extends Headers {
  /** For rows that Sluice wrote, one JSON record a line. */
  document: string;
  /** The document as it is, for one that is no text in UTF-8. */
  bytes: Buffer;
}

/** The data of a Kinesis record: the document, deflated and in Base64, inside ION's JSON wrapper. */
export function encodeRecord({ additionalProperties, ...headers }: Headers, document: Uint8Array): Buffer {
  const value = Buffer.from(deflate(document, { level: 3 })).toString('base64');
  const wrapper = { ...headers, document: { encoding: 'DEFLATE', characterSet: 'UTF-8', value }, additionalProperties };
  return Buffer.from(stringify(wrapper)!);
}

/** Takes a record's data as the AWS SDK gives it (bytes), or as the raw API and Lambda do (Base64). */
export function decodeRecord(data: Uint8Array | string): DecodedRecord {
  const json = (typeof data === 'string' ? Buffer.from(data, 'base64') : Buffer.from(data)).toString();
  const exactly = (digits: string): Long => (isSafeNumber(digits) ? Number(digits) : BigInt(digits));
  const wrapper = parse(json, null, exactly) as Partial<Headers> & { document?: { value?: unknown } };
  const value = wrapper?.document?.value;
  if (typeof value !== 'string') throw new TypeError('The record is no ION wrapper: it has no document.value');
  const bytes = Buffer.from(inflate(Buffer.from(value, 'base64')));
  const record = { additionalProperties: {}, ...wrapper, document: bytes.toString() };
  // Not enumerable, so that logging or copying a record does not repeat its document as numbers.
  return Object.defineProperty(record, 'bytes', { value: bytes }) as DecodedRecord;
}
