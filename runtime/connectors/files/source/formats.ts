import { readCsv } from '../../../formats/reading/csv.js';
import { findRows } from '../../../formats/reading/json-rows.js';
import { readJson } from '../../../formats/reading/json.js';
import { findLayout } from '../../../formats/reading/layout.js';
import type { DecimalMark } from '../../../formats/reading/numbers.js';
import { type FileRecord, Flaw, isBlank, type Reading } from '../../../formats/reading/records.js';
import type { Conventions } from '../../../formats/reading/spelling.js';
import { inflated, peek, textOf } from '../../../formats/reading/text.js';

const SAMPLE_LENGTH = 256 * 1024;

export type Format = 'Csv' | 'Json' | 'Xml' | 'Xlsx';

export interface Opened {
  format: Format;
  conventions: Conventions;
  isEmpty?: boolean;
  records: AsyncIterable<FileRecord[]>;
}

const EXTENSIONS: Record<string, Format> = {
  csv: 'Csv',
  tsv: 'Csv',
  json: 'Json',
  ndjson: 'Json',
  jsonl: 'Json',
  xml: 'Xml',
};
const USUAL_MARKS: Record<string, DecimalMark> = { ',': '.', ';': ',' };
const ZIP = 'PK\x03\x04';
const AS_DOCUMENT = 'To publish it as it is, set format: Document';
/** How files begin that hold no rows which could be read. */
const OTHER_KINDS = {
  '%PDF-': `it is a PDF. ${AS_DOCUMENT}`,
  '\x89PNG': `it is an image. ${AS_DOCUMENT}`,
  '\xff\xd8\xff': `it is an image. ${AS_DOCUMENT}`,
  '\xd0\xcf\x11\xe0': `it is an .xls workbook, or has a password. Save it as .xlsx without one. ${AS_DOCUMENT}`,
};
/** Not `<DATE>,<OPEN>`, which is a header. */
const MARKUP = /^\s*<(?:[?!]|[\p{L}_][^<>]*>(?![,;|]|\t<[^<>]*>[\t\r\n]))/u;

function formatOf(extension: string, sample: string): Format {
  if (MARKUP.test(sample)) return 'Xml';
  if (/^\s*(\[\s*)?\{\s*"/.test(sample)) return 'Json';
  return Object.hasOwn(EXTENSIONS, extension)
    ? EXTENSIONS[extension]!
    : /^\s*(\[\s*)?\{|^\s*\[\s*\]\s*$/.test(sample)
      ? 'Json'
      : 'Csv';
}

/** Whole lines only, however the text happened to arrive. */
function wholeLinesOf(start: string): string {
  if (start.length < SAMPLE_LENGTH) return start;
  const end = Math.max(...['\n', '\r'].map((mark) => start.lastIndexOf(mark, SAMPLE_LENGTH - 1)));
  return start.slice(0, end + 1 || SAMPLE_LENGTH);
}

/** Finds out how to read the rows of a file, gzipped or not. It and its records throw a `Flaw` for what is wrong. */
export async function openRows(
  name: string,
  stored: AsyncGenerator<Buffer>,
  reading: Reading,
  given?: Format,
): Promise<Opened> {
  const { head: first, all: bytes } = await peek(inflated(stored), 8);
  const signature = Buffer.concat(first).toString('latin1', 0, 8);
  const [, refusal] = Object.entries(OTHER_KINDS).find(([start]) => signature.startsWith(start)) ?? [];
  if (refusal) throw new Flaw(undefined, refusal);
  if (signature !== '' && (given === 'Xlsx' || (given === undefined && signature.startsWith(ZIP)))) {
    const { readWorkbook } = await import('../../../formats/reading/workbook/index.js');
    return { format: 'Xlsx', conventions: {}, records: readWorkbook(bytes, reading) };
  }

  const { head, all: text } = await peek(textOf(bytes, reading.encoding), SAMPLE_LENGTH);
  const start = head.join('');
  if (start.slice(0, 2).includes('\0'))
    throw new Flaw(1, `it is no text in this encoding. Set encoding, such as to utf-16le. ${AS_DOCUMENT}`);
  const extension = /\.(\w+?)(?:\.gz)?$/.exec(name.toLowerCase())?.[1] ?? '';
  const isEmpty = isBlank(start) && start.length < SAMPLE_LENGTH;
  const format = isEmpty ? 'Csv' : (given ?? formatOf(extension, start));
  const conventions = { prescribesPoint: true };
  if (format === 'Json') {
    const isLines = (extension === 'ndjson' || extension === 'jsonl') && reading.rowPath === undefined;
    const place = isLines ? { path: [] } : findRows(start.slice(0, SAMPLE_LENGTH), reading);
    return { format, conventions, records: readJson(text, place) };
  }
  if (format === 'Xml') {
    if (reading.rowPath === undefined)
      throw new Flaw(undefined, `it is XML. Set format: Xml, and rowPath to the element that is a row. ${AS_DOCUMENT}`);
    const { readXml } = await import('../../../formats/reading/xml.js');
    return { format, conventions, records: readXml(text, reading) };
  }
  const sample = wholeLinesOf(start);
  const layout = findLayout(sample, reading);
  const usualMark = USUAL_MARKS[layout.delimiter];
  return { format: 'Csv', conventions: { usualMark }, isEmpty, records: readCsv(text, sample, layout, reading) };
}
