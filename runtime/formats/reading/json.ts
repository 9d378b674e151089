import { MAX_COLUMNS } from '../../model/limits.js';
import { eachProperty, unquote } from '../decode/json-scan.js';
import { type FileRecord, Flaw, MAX_ROW_BYTES, oversized, tooWide } from './records.js';
import type { RowPlace } from './json-rows.js';

/** Checking an object builds all its values, each of which takes far more memory than its text. */
const MAX_VALUES = 2_000_000;
const MAX_DEPTH = 1000;

/** An object or array that is open. */
interface Level {
  isArray: boolean;
  /** In an object around the rows: the property being read. */
  name?: string;
}

/** The text of an object, which may arrive in several chunks. */
interface Gathered {
  line: number;
  text: string;
  /** Where it goes on in the present chunk. */
  from: number;
  values: number;
}

/**
 * Cuts text into rows. Without a path they are the outermost objects, which may stand alone, as in NDJSON, or be the
 * items of an array. With one, the outermost objects are wrappers, and the rows are what they hold at that path.
 */
class RowSplitter {
  private line = 1;
  private inOuterArray = false;
  private readonly levels: Level[] = [];
  private inString = false;
  private escaped = false;
  private row?: Gathered & { depth: number };
  /** The wrapper without its rows, so that it can be checked too. */
  private wrapper?: Gathered;
  /** Where the wrapper's last string begins in its text. */
  private stringAt = 0;
  private hasPath = false;
  private chunk = '';
  private rows: FileRecord[] = [];

  constructor(private readonly place: RowPlace) {}

  split(chunk: string): FileRecord[] {
    [this.chunk, this.rows] = [chunk, []];
    for (let at = 0; at < chunk.length; at++) {
      const character = chunk[at]!;
      if (!this.inString) this.step(character, at);
      else if (this.escaped) this.escaped = false;
      else if (character === '"') this.inString = false;
      else this.escaped = character === '\\';
      if (character === '\n') this.line++;
    }
    const open = this.row ?? this.wrapper;
    if (open) Object.assign(open, { text: this.gather(open, chunk.length), from: 0 });
    return this.rows;
  }

  end(): void {
    const open = this.row ?? this.wrapper;
    if (open) throw new Flaw(open.line, 'the object that begins here is never closed');
    if (this.inOuterArray) throw new Flaw(this.line, 'the file ends before its array is closed');
  }

  private gather(open: Gathered, end: number): string {
    open.text += this.chunk.slice(open.from, end);
    open.from = end;
    if (open.text.length > MAX_ROW_BYTES) throw oversized(open.line);
    return open.text;
  }

  private step(character: string, at: number): void {
    if (this.row === undefined) this.outsideRows(character, at);
    if (this.row === undefined && this.wrapper === undefined) return;
    if (character === '"') this.inString = true;
    else if (character === ',') this.count(1);
    else if (character === '{' || character === '[') this.open(character === '[');
    else if (character === '}' || character === ']') this.close(at);
  }

  private outsideRows(character: string, at: number): void {
    const { levels, wrapper, line } = this;
    if (character <= ' ') return;
    if (wrapper === undefined) return this.outsideObjects(character, at);
    if (this.isAtPath(levels.length)) {
      this.hasPath ||= character !== ',' && character !== '}';
      if (character === '{') this.beginRow(at);
    } else if (levels.at(-1)!.isArray && this.isAtPath(levels.length - 1)) {
      if (character === '{') this.beginRow(at);
      else if (character === ',') Object.assign(wrapper, { text: this.gather(wrapper, at), from: at + 1 });
      else if (character !== ']') throw notARow(line);
      return;
    }
    if (character === '"') this.stringAt = wrapper.text.length + at - wrapper.from;
    if (character === ',') levels.at(-1)!.name = undefined;
    if (character === ':' && levels.length <= this.place.path.length) levels.at(-1)!.name = this.nameBefore(at);
  }

  private outsideObjects(character: string, at: number): void {
    if (character === '{' && this.place.path.length === 0) this.beginRow(at);
    else if (character === '{') this.wrapper = { line: this.line, text: '', from: at, values: 0 };
    else if (character === (this.inOuterArray ? ']' : '[')) this.inOuterArray = !this.inOuterArray;
    else if (!/[\s,]/.test(character)) throw notARow(this.line);
  }

  private isAtPath(depth: number): boolean {
    const { path } = this.place;
    return depth === path.length && path.every((name, level) => this.levels[level]!.name === name);
  }

  private nameBefore(colon: number): string {
    const { text, from, line } = this.wrapper!;
    const start = this.stringAt - text.length;
    const json = start < 0 ? text.slice(start) + this.chunk.slice(from, colon) : this.chunk.slice(from + start, colon);
    return String(parsed(json, line));
  }

  private beginRow(at: number): void {
    const { wrapper, levels } = this;
    if (wrapper) {
      // The space between rows would add up.
      const isItem = levels.at(-1)!.isArray;
      if (isItem && wrapper.text.endsWith('[')) wrapper.from = at;
      wrapper.text = isItem ? this.gather(wrapper, at).trimEnd() : `${this.gather(wrapper, at)}null`;
    }
    this.row = { line: this.line, text: '', from: at, values: 0, depth: levels.length };
  }

  private count(values: number): void {
    const isBetweenRows = this.row === undefined && this.isAtPath(this.levels.length - 1);
    const open = (this.row ?? this.wrapper)!;
    if (isBetweenRows || (open.values += values) <= MAX_VALUES) return;
    throw new Flaw(
      open.line,
      `the object that begins here has more than ${MAX_VALUES} values. If it holds the rows, set rowPath to their property`,
    );
  }

  private open(isArray: boolean): void {
    this.count(1);
    if (this.levels.push({ isArray }) > MAX_DEPTH)
      throw new Flaw(this.line, `the JSON is nested more than ${MAX_DEPTH} levels deep`);
  }

  private close(at: number): void {
    const { row, wrapper, levels } = this;
    levels.pop();
    if (row?.depth === levels.length) {
      this.rows.push(recordOf(this.gather(row, at + 1), row.line));
      this.row = undefined;
      if (wrapper) wrapper.from = at + 1;
    } else if (wrapper && levels.length === 0) {
      const rest = parsed(this.gather(wrapper, at + 1), wrapper.line) as object;
      if (!this.hasPath)
        throw new Flaw(wrapper.line, `the object has no ${this.place.path.join('/')}. Correct rowPath`);
      this.place.confirm?.(rest, wrapper.line);
      [this.wrapper, this.hasPath] = [undefined, false];
    }
  }
}

const notARow = (line: number): Flaw => new Flaw(line, 'expected a JSON object, one for each row');

function parsed(json: string, line: number): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw new Flaw(line, 'the object that begins here is not valid JSON');
  }
}

function withoutIndentation(json: string): string {
  return json.includes('\n') || json.includes('\r') ? json.replaceAll(/("[^"\\]*(?:\\.[^"\\]*)*")|\s+/gs, '$1') : json;
}

function recordOf(text: string, line: number): FileRecord {
  const bytes = Buffer.from(text);
  const spans: number[][] = [];
  eachProperty(bytes, 0, (...span) => {
    if (spans.push(span) > MAX_COLUMNS) throw tooWide(line);
  });
  parsed(text, line);
  const values = spans.map(([, , start, end]) => withoutIndentation(bytes.toString('utf8', start, end)));
  return {
    line,
    names: spans.map(([start, end]) => unquote(bytes.toString('utf8', start, end))),
    values: values.map((json) => (json === 'null' ? '' : json)),
    forms: values.map(() => 'json'),
  };
}

export async function* readJson(text: AsyncIterable<string>, place: RowPlace): AsyncGenerator<FileRecord[]> {
  const splitter = new RowSplitter(place);
  for await (const chunk of text) yield splitter.split(chunk);
  splitter.end();
}
