import { SPACE } from '../ascii.js';
import { shapeOf } from './header.js';
import { Flaw, lineBreaksIn, MAX_ROW_BYTES, occurrences, oversized, tooWide } from './records.js';
import type { Line } from './table.js';

/** Spreadsheets may pad a row with empty cells up to their own width. */
const MAX_CELLS = 16_385;
const UNQUOTED_AT_ONCE = 2 ** 16;
const UNFINISHED = -1;
const NO_QUOTES = 'If the file does not put values in quotes, set quote: None';

export interface Dialect {
  delimiter: string;
  /** Undefined if a quote is a character like any other. */
  quote?: string;
  /** The manifest names the quote, so nothing about it is in doubt. */
  isQuoteCertain?: boolean;
  /** A space follows each delimiter, and is no part of the value. */
  spaced: boolean;
}

/** Finds one string again and again in a text, searching each part of the text once. */
class Seeker {
  private text = '';
  private found = -1;

  constructor(private readonly wanted: string) {}

  reset(text: string): void {
    this.text = text;
    this.found = -1;
  }

  /** The text's length if there is none. */
  from(start: number): number {
    if (this.found >= start) return this.found;
    const at = this.text.indexOf(this.wanted, start);
    return (this.found = at < 0 ? this.text.length : at);
  }
}

/** Works a piece at a time, since replacing millions of quotes at once takes gigabytes. */
function withSingleQuotes(value: string, quote: string): string {
  if (value.length <= UNQUOTED_AT_ONCE) return value.replaceAll(quote + quote, quote);
  let text = '';
  for (let at = 0, end; at < value.length; at = end) {
    end = at + UNQUOTED_AT_ONCE;
    if (end < value.length) end += occurrences(value.slice(at, end), quote) % 2;
    text += value
      .slice(at, end)
      .split(quote + quote)
      .join(quote);
  }
  return text;
}

/** Cuts delimited text into cells, as RFC 4180 says. A quote that does not open a value is part of it. */
export class Splitter {
  private text = '';
  private isWhole = false;
  /** An unfinished row is read again only once the text has doubled, which keeps the time linear. */
  private retryAt = 0;
  private readonly delimiters: Seeker;
  private readonly lineFeeds = new Seeker('\n');
  private readonly returns = new Seeker('\r');
  private readonly quoteCode: number;
  /** Some value is quoted in a way that no stray quotes would give. */
  private showsQuoting: boolean;
  /** The first line whose quote may be stray, and then joins several rows. */
  private doubtful?: number;
  private isFirstRow = true;

  constructor(
    private readonly dialect: Dialect,
    private line = 1,
  ) {
    this.delimiters = new Seeker(dialect.delimiter);
    this.quoteCode = dialect.quote?.charCodeAt(0) ?? -1;
    this.showsQuoting = dialect.isQuoteCertain === true;
  }

  /** The rows that this chunk completes. */
  split(chunk: string): Line[] {
    this.text += chunk;
    return this.text.length < this.retryAt ? [] : this.rows();
  }

  end(): Line[] {
    this.isWhole = true;
    const rows = this.rows();
    if (this.doubtful === undefined || this.showsQuoting) return rows;
    throw new Flaw(
      this.doubtful,
      `a quote opens here and closes on a later line, but these lines also look like rows. ${NO_QUOTES}. If it does, set quote: '"'`,
    );
  }

  private rows(): Line[] {
    const { text } = this;
    for (const seeker of [this.delimiters, this.lineFeeds, this.returns]) seeker.reset(text);
    const rows: Line[] = [];
    let start = 0;
    for (let next; start < text.length && (next = this.readRow(start, rows)) !== UNFINISHED;) start = next;
    this.text = text.slice(start);
    if (this.text.length > MAX_ROW_BYTES) throw oversized(this.line);
    this.retryAt = Math.min(2 * this.text.length, MAX_ROW_BYTES);
    return rows;
  }

  private lineEndFrom(at: number): number {
    return Math.min(this.lineFeeds.from(at), this.returns.from(at));
  }

  /** Whether the next chunk could still change what ends at this place: a carriage return may get its line feed. */
  private isOpenAt(lineEnd: number): boolean {
    return !this.isWhole && lineEnd >= this.text.length - 1;
  }

  /** Adds the row that begins at `start`, and returns where the next begins. */
  private readRow(start: number, rows: Line[]): number {
    const { text, delimiters, quoteCode } = this;
    const { delimiter, spaced } = this.dialect;
    const cells: string[] = [];
    const firstLineEnd = this.lineEndFrom(start);
    let lineEnd = firstLineEnd;
    for (let at = start, end = -1; end !== lineEnd; at = end + delimiter.length) {
      if (spaced) at = this.skipSpaces(at);
      if (at < lineEnd && text.charCodeAt(at) === quoteCode) {
        end = this.readQuoted(at, cells);
        if (end === UNFINISHED) return UNFINISHED;
        lineEnd = this.lineEndFrom(end);
      } else {
        end = Math.min(delimiters.from(at), lineEnd);
        cells.push(text.slice(at, end));
      }
      if (cells.length > MAX_CELLS) throw tooWide(this.line);
    }
    if (this.isOpenAt(lineEnd)) return UNFINISHED;
    if (lineEnd > start) rows.push({ line: this.line, cells });
    if (lineEnd > firstLineEnd) this.passLines(text.slice(start, lineEnd), cells.length);
    this.line++;
    this.isFirstRow = false;
    return lineEnd + (text.startsWith('\r\n', lineEnd) ? 2 : 1);
  }

  /** Adds the value whose quote opens at `open`, and returns where its delimiter or line end is. */
  private readQuoted(open: number, cells: string[]): number {
    const { text } = this;
    const { delimiter, quote } = this.dialect;
    const firstQuote = text.indexOf(quote!, open + 1);
    let close = firstQuote;
    while (close >= 0 && text[close + 1] === quote) close = text.indexOf(quote!, close + 2);
    if (close < 0 && this.isWhole) throw new Flaw(this.line, `a quote is never closed. ${NO_QUOTES}`);
    if (close < 0) return UNFINISHED;

    const value = text.slice(open + 1, close);
    const isOneLine = this.lineEndFrom(open) > close;
    const end = delimiter === ' ' ? close + 1 : this.skipSpaces(close + 1);
    if (end !== this.lineEndFrom(end) && !text.startsWith(delimiter, end)) {
      if (this.isOpenAt(this.lineEndFrom(end))) return UNFINISHED;
      throw new Flaw(
        this.line,
        `a quoted value goes on after its closing quote. Double the quotes within it. ${NO_QUOTES}`,
      );
    }
    this.showsQuoting ||= this.isFirstRow || close > firstQuote || (isOneLine && value.includes(delimiter));
    cells.push(close > firstQuote ? withSingleQuotes(value, quote!) : value);
    return end;
  }

  private skipSpaces(from: number): number {
    let at = from;
    while (this.text.charCodeAt(at) === SPACE) at++;
    return at;
  }

  /** Counts the further lines of a row, and notes whether each could be a row by itself. */
  private passLines(row: string, width: number): void {
    if (!this.showsQuoting && this.looksLikeRows(row, width)) this.doubtful ??= this.line;
    else this.showsQuoting = true;
    this.line += lineBreaksIn(row);
  }

  private looksLikeRows(row: string, width: number): boolean {
    const { delimiter } = this.dialect;
    // One comma on each line is common in an address, so two columns must also begin alike.
    const mustBeginAlike = width <= 2 && delimiter !== '\t';
    let beginning: string | undefined;
    for (const [line] of row.matchAll(/[^\r\n]+/g)) {
      if (occurrences(line, delimiter) !== width - 1) return false;
      const shape = shapeOf(line.split(delimiter, 1)[0]!);
      if (mustBeginAlike && shape !== (beginning ??= shape)) return false;
    }
    return width > 1;
  }
}
