import { setImmediate } from 'node:timers/promises';
import { Rejected, Stalled } from '../../model/errors.js';
import type { Column, ObjectSchema } from '../../model/schema.js';
import { quote } from '../encode/json.js';
import { type Encoder, inputOf, Output, roomFor } from '../encode/output.js';
import { portableEncoder } from '../encode/portable.js';

/** The JSON text of one value, so that no number passes through a double. Null for NULL and for an absent property. */
export type Cell = string | null;

/** The object's columns, then variation, timestamp and deleted. */
export function columnsOf({ columns, recordFields }: ObjectSchema): Column[] {
  return [
    ...columns,
    { name: recordFields.variation, type: 'integer' },
    { name: recordFields.timestamp, type: 'instant' },
    { name: recordFields.deleted, type: 'boolean' },
  ];
}

export const isString = (json: string): boolean => json.startsWith('"');

export const holdsJson = (column: Column): boolean => column.array === true || column.type === 'any';

/** A string's characters, or the JSON of any other value. */
export function textOf(json: string): string {
  if (!isString(json)) return json;
  if (!json.includes('\\')) return json.slice(1, -1);
  const text = JSON.parse(json) as string;
  if (/\p{Surrogate}/u.test(text))
    throw new Rejected('InvalidText', 'A string holds half of a surrogate pair, which UTF-8 cannot store.');
  return text;
}

/** For columns that hold any JSON value as text: as `textOf`, but a string that could be taken for JSON stays quoted. */
export function looseTextOf(json: string): string {
  const text = textOf(json);
  return looksLikeJson(text) ? json : text;
}

/** The reverse of `looseTextOf`. */
export function looseJsonOf(text: string): string {
  return looksLikeJson(text) ? oneLine(text) : quote(text);
}

function looksLikeJson(text: string): boolean {
  if (!/^(["[{]|true$|false$)/.test(text)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const oneLine = (json: string): string => json.replaceAll(/[\r\n]/g, ' ');

/** Turns a stored value's text back into JSON with one of the encoders that made the record. */
export function jsonBy(encoder: Encoder): (text: string) => string {
  return (text) => {
    const bytes = Buffer.from(text);
    const out = roomFor(bytes.length) <= scratch.bytes.length ? scratch : new Output(roomFor(bytes.length));
    out.length = 0;
    encoder(out, inputOf(bytes), 0, bytes.length);
    return out.bytes.toString('utf8', 0, out.length);
  };
}

/**
 * Like `jsonBy`, for a column stored as text. Text that the encoder would respell stays a string: `02`, stored when
 * the source's column was text, is not the number 2, and `2026-01-01 10:00` is a different key from its ISO form.
 */
export function jsonOfText(column: Column): (text: string) => string {
  const json = jsonBy(portableEncoder(column));
  if (holdsJson(column) || column.type === 'text') return json;
  return (text) => (json(text) === text ? text : quote(text));
}

const scratch = new Output(2 ** 16);

/** Gives the NDJSON line of a row of cells. */
export function lineWriter(names: string[]): (cells: Cell[]) => string {
  const properties = names.map((name) => `${quote(name)}:`);
  return (cells) => `{${cells.map((cell, at) => properties[at]! + (cell ?? 'null')).join(',')}}\n`;
}

/** Joins lines into buffers of moderate size. */
export async function* buffersOf(lines: AsyncIterable<string>): AsyncGenerator<Buffer> {
  let pending = '';
  for await (const line of lines) {
    pending += line;
    if (pending.length < 2 ** 18) continue;
    yield Buffer.from(pending);
    pending = '';
    // SQLite's rows come without any waiting, which would starve every timer and socket.
    await setImmediate();
  }
  if (pending) yield Buffer.from(pending);
}

/** Throws if two columns have the same name after `fold`, as `Total` and `total` do in a `place` that ignores case. */
export function assertDistinctNames(schema: ObjectSchema, place: string, fold: (name: string) => string): void {
  const seen = new Map<string, string>();
  for (const { name } of columnsOf(schema)) {
    const twin = seen.get(fold(name));
    if (twin !== undefined) {
      throw new Stalled(
        'ColumnClash',
        `${place} cannot tell the columns ${twin} and ${name} of ${schema.object} apart. Rename one in transforms.`,
      );
    }
    seen.set(fold(name), name);
  }
}

export const asciiLowerCase = (name: string): string => name.replaceAll(/[A-Z]/g, (letter) => letter.toLowerCase());

export const isBase64 = (text: string): boolean => Buffer.from(text, 'base64').toString('base64') === text;
