export interface Token {
  kind: 'word' | 'number' | 'string' | 'name' | 'symbol' | 'group';
  /** As it was written. A group's is its opening parenthesis. */
  text: string;
  /** Where it starts in the query. */
  at: number;
  /** Whether white space or a comment comes before it. */
  spaced: boolean;
  /** What a group has between its parentheses. */
  inner: Token[];
}

/** A fault at one place in a query. */
export class QueryFault extends Error {
  constructor(
    message: string,
    readonly at: number,
  ) {
    super(message);
  }

  /** The message, led by the line and the column, both counted from 1. */
  within(sql: string): string {
    const lines = sql.slice(0, this.at).split(/\r\n|\r|\n/);
    return `Line ${lines.length}, column ${Array.from(lines.at(-1) ?? '').length + 1}: ${this.message}`;
  }
}

const PATTERNS = Object.entries({
  string: /[Ee]'(?:[^'\\]|\\.|'')*'|[Nn]?'[^']*(?:''[^']*)*'|(\$\w*\$).*?\1/sy,
  name: /"[^"]*(?:""[^"]*)*"|\[[^\]]*(?:\]\][^\]]*)*\]/y,
  number: /(?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d+)?/iy,
  word: /[\p{L}_][\p{L}\p{M}\p{N}_$]*/uy,
  symbol: /[^'"[]/uy,
}) as [Token['kind'], RegExp][];
const BLANK = /\s+|--[^\r\n]*/y;
const HINT = /--\*[a-z]\w*|\/\*\+ *\w*/iy;
const MAX_DEPTH = 200;

/** The tokens of a query without its comments, nested by their parentheses. */
export function tokensOf(sql: string): Token[] {
  const top: Token[] = [];
  const open: Token[] = [];
  for (let end = 0, at = afterBlanks(sql, 0); at < sql.length; at = afterBlanks(sql, end)) {
    const token = tokenAt(sql, at, at > end);
    end = at + token.text.length;
    if (token.text === ')') {
      if (!open.pop()) throw new QueryFault('syntax error: this ) closes nothing', at);
      continue;
    }
    (open.at(-1)?.inner ?? top).push(token);
    if (token.kind === 'group' && open.push(token) > MAX_DEPTH)
      throw new QueryFault(`parentheses nest deeper than ${MAX_DEPTH} levels`, at);
  }
  const unclosed = open.at(-1);
  if (unclosed) throw new QueryFault('syntax error: this ( is never closed', unclosed.at);
  return top;
}

function tokenAt(sql: string, at: number, spaced: boolean): Token {
  if (sql[at] === '\0') throw new QueryFault('syntax error: a NUL character; write chr(0)', at);
  for (const [kind, pattern] of PATTERNS) {
    const text = matchAt(sql, at, pattern);
    if (text) return { kind: text === '(' ? 'group' : kind, text, at, spaced, inner: [] };
  }
  throw new QueryFault(`syntax error: this ${sql[at]} is never closed`, at);
}

function afterBlanks(sql: string, from: number): number {
  for (let at = from; ;) {
    // Taken for a comment, a hint would be dropped and other rows returned.
    const hint = matchAt(sql, at, HINT);
    if (hint) {
      const instead = "infor.includeDeleted('name') or infor.allVariations('name')";
      throw new QueryFault(`the hint ${hint} is not supported; select from ${instead}`, at);
    }
    const next = sql.startsWith('/*', at) ? afterComment(sql, at) : at + matchAt(sql, at, BLANK).length;
    if (next === at) return at;
    at = next;
  }
}

function afterComment(sql: string, at: number): number {
  let depth = 0;
  for (const mark of sql.slice(at).matchAll(/\/\*|\*\//g)) {
    depth += mark[0] === '/*' ? 1 : -1;
    if (depth === 0) return at + mark.index + 2;
  }
  throw new QueryFault('syntax error: this comment is never closed', at);
}

function matchAt(sql: string, at: number, sticky: RegExp): string {
  sticky.lastIndex = at;
  return sticky.exec(sql)?.[0] ?? '';
}

/** A word in lower case, and nothing for any other token. */
export function wordOf(token?: Token): string {
  return token?.kind === 'word' ? token.text.toLowerCase() : '';
}

/** What stands between the commas of a group. */
export function argumentsOf({ inner }: Token): Token[][] {
  const all: Token[][] = inner.length > 0 ? [[]] : [];
  for (const token of inner) {
    if (token.text === ',') all.push([]);
    else all.at(-1)?.push(token);
  }
  return all;
}
