import { ConvertedTypes, Encodings, FieldRepetitionTypes, ParquetTypes } from 'hyparquet/src/constants.js';
import type { SchemaElement } from 'hyparquet-writer';
import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js';
import { logicalType } from 'hyparquet-writer/src/metadata.js';
import { serializeTCompactProtocol } from 'hyparquet-writer/src/thrift.js';
import { type Chunk, type Field, type FieldType, physicalOf, type RowGroup } from '../columns/fields.js';

// The footer is written as bare Thrift, with the field numbers of parquet.thrift. The library's own writer would pass
// the bounds of decimals through a double.

export const MAGIC = Buffer.from('PAR1');
export const CREATOR = 'sluice version 1';
/** The key under which a column's metadata counts its NaNs, if it has any. */
export const NANS = 'nans';

export interface PlacedChunk extends Chunk {
  offset: number;
}

export interface PlacedGroup {
  rows: number;
  chunks: PlacedChunk[];
}

/** Lays row groups out as a file. The caller stores the bytes that each method gives, in order. */
export class FileWriter {
  readonly groups: PlacedGroup[] = [];
  size = 0;

  constructor(readonly fields: Field[]) {}

  start(): Uint8Array[] {
    this.size = MAGIC.length;
    return [MAGIC];
  }

  add({ rows, chunks, bytes }: RowGroup): Uint8Array[] {
    if (rows === 0) return [];
    const start = this.size;
    // A group may have chunks for further fields, which are left out.
    const own = chunks.slice(0, this.fields.length);
    this.groups.push({
      rows,
      chunks: own.map((chunk) => ({ ...chunk, offset: (this.size += chunk.size) - chunk.size })),
    });
    return [bytes.subarray(0, this.size - start)];
  }

  end(): Uint8Array[] {
    const { fields, groups } = this;
    const writer = new ByteWriter();
    serializeTCompactProtocol(writer, {
      field_1: 1,
      field_2: [{ name: 'record', num_children: fields.length }, ...fields.flatMap(elementsOf)].map(thriftOfElement),
      field_3: BigInt(groups.reduce((sum, { rows }) => sum + rows, 0)),
      field_4: groups.map((group) => thriftOfGroup(group, fields)),
      field_6: CREATOR,
      field_7: fields.map(() => ({ field_1: {} })),
    });
    writer.appendUint32(writer.offset);
    this.size += writer.offset + MAGIC.length;
    return [writer.getBytes(), MAGIC];
  }
}

export function fileOf(fields: Field[], group: RowGroup): Uint8Array[] {
  const writer = new FileWriter(fields);
  return [...writer.start(), ...writer.add(group), ...writer.end()];
}

function elementsOf({ name, type, required, id, elementId }: Field): SchemaElement[] {
  const top = { name, field_id: id, repetition_type: required ? 'REQUIRED' : 'OPTIONAL' } as const;
  const { type: physical, width } = physicalOf(type);
  const leaf = { type: physical, type_length: physical.startsWith('FIXED') ? width : undefined, ...meaningOf(type) };
  if (!type.array) return [{ ...top, ...leaf }];
  return [
    { ...top, num_children: 1, converted_type: 'LIST', logical_type: { type: 'LIST' } },
    { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
    { name: 'element', field_id: elementId, repetition_type: 'OPTIONAL', ...leaf },
  ];
}

function meaningOf({ type, form, precision = 0, scale = 0 }: FieldType): Partial<SchemaElement> {
  switch (type) {
    case 'text':
      return form ? { logical_type: { type: 'UUID' } } : { converted_type: 'UTF8', logical_type: { type: 'STRING' } };
    case 'any':
      return { converted_type: 'JSON', logical_type: { type: 'JSON' } };
    case 'decimal':
      return { converted_type: 'DECIMAL', precision, scale, logical_type: { type: 'DECIMAL', precision, scale } };
    case 'date':
      return { converted_type: 'DATE', logical_type: { type: 'DATE' } };
    case 'timestamp':
    case 'instant':
      return {
        converted_type: 'TIMESTAMP_MICROS',
        logical_type: { type: 'TIMESTAMP', unit: 'MICROS', isAdjustedToUTC: type === 'instant' },
      };
    default:
      return {};
  }
}

function thriftOfElement(element: SchemaElement): object {
  return {
    field_1: element.type && ParquetTypes.indexOf(element.type),
    field_2: element.type_length,
    field_3: element.repetition_type && FieldRepetitionTypes.indexOf(element.repetition_type),
    field_4: element.name,
    field_5: element.num_children,
    field_6: element.converted_type && ConvertedTypes.indexOf(element.converted_type),
    field_7: element.scale,
    field_8: element.precision,
    field_9: element.field_id,
    field_10: logicalType(element.logical_type),
  };
}

function thriftOfGroup({ rows, chunks }: PlacedGroup, fields: Field[]): object {
  const total = (of: 'size' | 'uncompressedBytes'): bigint => BigInt(chunks.reduce((sum, each) => sum + each[of], 0));
  return {
    field_1: chunks.map((chunk, at) => ({ field_2: 0n, field_3: thriftOfChunk(chunk, fields[at]!) })),
    field_2: total('uncompressedBytes'),
    field_3: BigInt(rows),
    field_5: BigInt(chunks[0]!.offset),
    field_6: total('size'),
  };
}

function thriftOfChunk(chunk: PlacedChunk, { name, type }: Field): object {
  const { dictionaryBytes, nans } = chunk;
  // Readers that skip by bounds would skip the NaNs too.
  const bounds = nans ? undefined : chunk.bounds;
  const encodings = ['PLAIN', 'RLE', ...(dictionaryBytes ? (['RLE_DICTIONARY'] as const) : [])] as const;
  return {
    field_1: ParquetTypes.indexOf(physicalOf(type).type),
    field_2: encodings.map((encoding) => Encodings.indexOf(encoding)),
    field_3: type.array ? [name, 'list', 'element'] : [name],
    field_4: chunk.codec,
    field_5: BigInt(chunk.values),
    field_6: BigInt(chunk.uncompressedBytes),
    field_7: BigInt(chunk.size),
    field_8: nans ? [{ field_1: NANS, field_2: String(nans) }] : undefined,
    field_9: BigInt(chunk.offset + (dictionaryBytes ?? 0)),
    field_11: dictionaryBytes && BigInt(chunk.offset),
    field_12: {
      field_3: BigInt(chunk.nulls!),
      field_5: bounds?.max,
      field_6: bounds?.min,
      field_7: bounds?.isExact,
      field_8: bounds?.isExact,
    },
  };
}
