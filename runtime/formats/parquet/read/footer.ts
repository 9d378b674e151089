import { FieldRepetitionTypes, ParquetTypes } from 'hyparquet/src/constants.js';
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js';
import type { FieldRepetitionType, ParquetType } from 'hyparquet/src/types.js';
import { inputOf } from '../../encode/output.js';
import { bufferOf } from '../fields.js';
import { CREATOR, MAGIC, NANS, type PlacedChunk, type PlacedGroup } from '../write/file.js';

/** A column of values in a file. */
export interface Leaf {
  /** The id of the top-level field that it belongs to. */
  fieldId?: number;
  type: ParquetType;
  width?: number;
  precision?: number;
  /** From that field down to the leaf. */
  repetitions: FieldRepetitionType[];
}

export interface Footer {
  leaves: Leaf[];
  groups: PlacedGroup[];
  isOurs: boolean;
}

// The parts of parquet.thrift that are read, by their field numbers.
interface FileMetaData {
  field_2: {
    field_1?: number;
    field_2?: number;
    field_3: number;
    field_5?: number;
    field_8?: number;
    field_9?: number;
  }[];
  field_4: { field_1: { field_3: ColumnMetaData }[]; field_3: bigint }[];
  field_6?: Uint8Array;
}

interface ColumnMetaData {
  field_4: number;
  field_5: bigint;
  field_6: bigint;
  field_7: bigint;
  field_8?: { field_1: Uint8Array; field_2: Uint8Array }[];
  field_9: bigint;
  field_11?: bigint;
  field_12?: { field_3?: bigint; field_5?: Uint8Array; field_6?: Uint8Array; field_7?: boolean };
}

/** The footer's length and the magic number end a file. */
export const TAIL_BYTES = 8;

/** How many bytes at the end of a file its footer takes, from at least its tail. */
export function footerBytesOf(end: Buffer): number {
  if (!end.subarray(-MAGIC.length).equals(MAGIC)) throw new SyntaxError('It is not a Parquet file.');
  return end.readUInt32LE(end.length - TAIL_BYTES) + TAIL_BYTES;
}

export function parseFooter(end: Buffer): Footer {
  const reader = { view: inputOf(end).view, offset: end.length - footerBytesOf(end) };
  const file = deserializeTCompactProtocol(reader) as unknown as FileMetaData;
  return {
    leaves: leavesOf(file.field_2),
    groups: file.field_4.map((group) => ({
      rows: Number(group.field_3),
      chunks: group.field_1.map((column) => chunkOf(column.field_3)),
    })),
    isOurs: textOf(file.field_6) === CREATOR,
  };
}

const textOf = (bytes?: Uint8Array): string | undefined => bytes && bufferOf(bytes).toString();

/** The schema is a tree, listed depth first. */
function leavesOf(elements: FileMetaData['field_2']): Leaf[] {
  let next = 1;
  const below = (count: number, above: FieldRepetitionType[], topId?: number): Leaf[] =>
    Array.from({ length: count }).flatMap(() => {
      const element = elements[next++]!;
      const fieldId = above.length === 0 ? element.field_9 : topId;
      const repetitions = [...above, FieldRepetitionTypes[element.field_3]!];
      if (element.field_5) return below(element.field_5, repetitions, fieldId);
      const type = ParquetTypes[element.field_1!]!;
      return { fieldId, type, width: element.field_2, precision: element.field_8, repetitions };
    });
  return below(elements[0]!.field_5!, []);
}

function chunkOf(column: ColumnMetaData): PlacedChunk {
  const { field_3: nulls, field_5: max, field_6: min, field_7: isExact = false } = column.field_12 ?? {};
  const offset = Number(column.field_11 || column.field_9);
  return {
    offset,
    size: Number(column.field_7),
    codec: column.field_4,
    values: Number(column.field_5),
    uncompressedBytes: Number(column.field_6),
    dictionaryBytes: Number(column.field_9) - offset || undefined,
    nulls: Number(nulls ?? 0),
    nans: Number(textOf(column.field_8?.find((entry) => textOf(entry.field_1) === NANS)?.field_2) ?? 0),
    bounds: min && max && { min: min.slice(), max: max.slice(), isExact },
  };
}
