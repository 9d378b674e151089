import { isUtf8 } from 'node:buffer';
import { LRUCache } from 'lru-cache';
import { BACKSLASH, CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET, QUOTE } from '../../formats/ascii.js';
import { eachProperty, skipSpace, textOf, unquote } from '../../formats/decode/json-scan.js';
import { expectationOf, readValue } from '../../formats/reading/types.js';
import { rowOfDocument } from '../../model/documents.js';
import { MAX_BODY_BYTES, MAX_COLUMNS } from '../../model/limits.js';
import { badRequest } from '../../model/refusal.js';
import type { Column, Json, RecordFields } from '../../model/schema.js';
import type { SourceTable, ValueRows } from '../../model/source.js';

export const MAX_DEPTH = 32;
const BOM = Buffer.from('\ufeff');
/** Callers can send any set of properties, so the cache of shapes is bounded. */
const SHAPES_KEPT = 256;
/** At most this many undeclared properties of an object are remembered. */
const MOST_SEEN = 200;
/** A request with more cells than this is a batch by itself, and gets no columns beyond its own. */
const MOST_PADDED_CELLS = 1_000_000;

type Row = Map<string, string>;

/** Reads `{"invoice": [{…}, …], …}` without passing a number through a double. One wrong row refuses them all. */
export class BodyReader {
  private readonly shapes = new LRUCache<string, SourceTable>({ max: SHAPES_KEPT });
  /** By object, the undeclared properties of earlier rows. Later rows get them too, so that all fit in one message. */
  private seen = new Map<string, string[]>();

  constructor(
    readonly tables: SourceTable[],
    private readonly fields: RecordFields,
  ) {}

  /** The body is a document if `object` is given, or if the flow has nothing but one object of documents. */
  read(body: Buffer, { object, name }: { object?: string; name?: string } = {}): ValueRows[] {
    const [only] = this.tables.length === 1 ? this.tables : [];
    if (object === undefined && !only?.documents) return this.readRows(body);
    const table = object === undefined ? only : this.tables.find((candidate) => candidate.name === object);
    if (!table?.documents)
      throw badRequest(
        `The flow has no object ${object!.slice(0, 100)} with format: Document. Rows go without ?object.`,
      );
    if (body.length === 0) throw badRequest('The document is empty.');
    return [{ format: 'values', table, count: 1, rows: [rowOfDocument(name ?? table.name, body)] }];
  }

  learn(known: Json | undefined, tables: SourceTable[]): Json {
    this.seen = new Map(known as [string, string[]][] | undefined);
    for (const { name, columns } of tables) {
      const declared = this.tables.find((table) => table.name === name)!.columns.length;
      const added = columns.slice(declared).map((column) => column.name);
      if (added.length > 0) this.seen.set(name, joined(this.seen.get(name) ?? [], added).slice(0, MOST_SEEN));
    }
    return [...this.seen];
  }

  private readRows(body: Buffer): ValueRows[] {
    const bytes = body.subarray(0, BOM.length).equals(BOM) ? body.subarray(BOM.length) : body;
    assertJson(bytes);
    const start = skipSpace(bytes, 0);
    if (bytes[start] !== OPEN_BRACE)
      throw badRequest('The body must be an object that maps object names to arrays of rows.');
    const batch: ValueRows[] = [];
    eachProperty(bytes, start, (nameStart, nameEnd, from) => {
      const name = unquote(bytes.toString('utf8', nameStart, nameEnd));
      const table = this.tables.find((candidate) => candidate.name === name);
      if (!table) throw badRequest(`The flow has no object ${name.slice(0, 100)}. Add it to source.rest.objects.`);
      if (table.documents) throw badRequest(`${name} holds documents. Post each by itself, with ?object=${name}.`);
      batch.push(this.rowsOf(table, rowsAt(bytes, from, name)));
    });
    return batch.filter(({ count }) => count > 0);
  }

  private rowsOf(declared: SourceTable, given: Row[]): ValueRows {
    const table = this.shapeOf(declared, given);
    // Every row gets a cell for every property, so rows that share none would take quadratic memory.
    if (given.length * table.columns.length > MAX_BODY_BYTES) {
      throw badRequest(
        `${table.name} has too many rows for its ${table.columns.length} properties. Send fewer at a time.`,
      );
    }
    const deletes: number[] = [];
    const rows = given.map((row, index) => {
      const place = `Row ${index + 1} of ${table.name}`;
      const cells = table.columns.map((column) => valueOf(column, row.get(column.name), place));
      const missing = table.columns.find(({ name }, cell) => cells[cell] === null && table.key.includes(name));
      if (missing) throw badRequest(`${place} has no value for its key column ${missing.name}.`);
      if (this.isDelete(table, row, place)) deletes.push(index);
      return cells;
    });
    return { format: 'values', table, rows, deletes, count: rows.length };
  }

  private isDelete({ key }: SourceTable, row: Row, place: string): boolean {
    const flag = textOf(row.get(this.fields.deleted) ?? row.get('_deleted') ?? 'false');
    if (flag !== 'true' && flag !== 'false')
      throw badRequest(`${place}: ${this.fields.deleted} must be true or false.`);
    if (flag === 'true' && key.length === 0)
      throw badRequest(`${place} is a delete, and its object has no key. Declare one.`);
    return flag === 'true';
  }

  private shapeOf(table: SourceTable, rows: Row[]): SourceTable {
    const { variation, timestamp, deleted } = this.fields;
    const known = new Set([...table.columns.map(({ name }) => name), deleted, '_deleted']);
    const added = new Set<string>();
    for (const row of rows) for (const name of row.keys()) if (!known.has(name)) added.add(name);
    const reserved = [variation, timestamp].find((name) => added.has(name));
    if (reserved)
      throw badRequest(
        `${table.name} has a property ${reserved}, which Sluice sets. Leave it out, or change recordFields.`,
      );
    if (known.size + added.size > MAX_COLUMNS)
      throw badRequest(`${table.name} has more than ${MAX_COLUMNS} properties.`);

    assertNames(table, added);
    const padded = joined(this.seen.get(table.name) ?? [], [...added]);
    const width = known.size + padded.length;
    const names = width <= MAX_COLUMNS && rows.length * width <= MOST_PADDED_CELLS ? padded : [...added];

    const shape = JSON.stringify([table.name, ...names]);
    if (!this.shapes.has(shape)) {
      const columns = [...table.columns, ...names.map((name): Column => ({ name, type: 'any' }))];
      this.shapes.set(shape, { ...table, columns });
    }
    return this.shapes.get(shape)!;
  }
}

/** The earlier names and then the new ones. Of two that differ only in case, the later takes the earlier one's place. */
function joined(earlier: string[], later: string[]): string[] {
  return [...new Map([...earlier, ...later].map((name) => [name.toLowerCase(), name])).values()];
}

/** Refuses empty names and names that differ only in case. Once accepted, such rows could never be delivered. */
function assertNames({ name: object, columns }: SourceTable, added: Set<string>): void {
  const seen = new Map(columns.map(({ name }) => [name.toLowerCase(), name]));
  for (const name of added) {
    if (name === '') throw badRequest(`A property of ${object} has no name.`);
    const twin = seen.get(name.toLowerCase());
    if (twin !== undefined)
      throw badRequest(
        `${object} has both ${twin.slice(0, 100)} and ${name.slice(0, 100)}. Spell them alike, or rename one.`,
      );
    seen.set(name.toLowerCase(), name);
  }
}

function assertJson(bytes: Buffer): void {
  if (!isUtf8(bytes)) throw badRequest('The body is not UTF-8.');
  for (let at = 0, depth = 0, inString = false; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) depth--;
    else if ((byte === OPEN_BRACE || byte === OPEN_BRACKET) && ++depth > MAX_DEPTH) {
      throw badRequest(`The body is nested more than ${MAX_DEPTH} levels deep.`);
    }
  }
  try {
    JSON.parse(bytes.toString());
  } catch (error) {
    throw badRequest(`The body is not valid JSON${/ at position \d+/.exec((error as Error).message)?.[0] ?? ''}.`);
  }
}

/** Each row as the JSON text of its values, by name. */
function rowsAt(bytes: Buffer, start: number, name: string): Row[] {
  if (bytes[start] !== OPEN_BRACKET) throw badRequest(`${name} must be an array of rows.`);
  const rows: Row[] = [];
  for (let at = skipSpace(bytes, start + 1); bytes[at] !== CLOSE_BRACKET;) {
    if (bytes[at] !== OPEN_BRACE) throw badRequest(`Row ${rows.length + 1} of ${name} is not an object.`);
    const row: Row = new Map();
    const end = eachProperty(bytes, at, (nameStart, nameEnd, from, to) => {
      row.set(unquote(bytes.toString('utf8', nameStart, nameEnd)), bytes.toString('utf8', from, to));
    });
    rows.push(row);
    at = skipSpace(bytes, end);
    if (bytes[at] === COMMA) at = skipSpace(bytes, at + 1);
  }
  return rows;
}

function valueOf(column: Column, json: string | undefined, place: string): string | null {
  if (json === undefined || json === 'null') return null;
  // Valid JSON has line breaks only between its tokens.
  if (column.type === 'any') return json.replace(/[\r\n]\s*/g, '');
  const cell = readValue(textOf(json), column);
  if (cell === undefined) throw badRequest(`${place}: ${column.name} must be ${expectationOf(column)}.`);
  return cell;
}
