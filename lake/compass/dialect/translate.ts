import { identifier } from '../../model/sql.js';
import { conversionTo, STYLES } from './conversions.js';
import { DATE_FUNCTIONS, partNamed, PARTS } from './dates.js';
import { FUNCTIONS, type Macros, REFUSED, SYNONYMS } from './functions.js';
import { argumentsOf, QueryFault, type Token, tokensOf, wordOf } from './tokens.js';
import { objectionTo } from './unsupported.js';
import { withValue } from './values.js';

/** `TOP n` becomes a call of this as the first column, which the syntax tree then turns into a limit. */
export const TOP = 'top()';

/** A stretch of DuckDB's SQL, and where in the query it comes from. */
interface Piece {
  text: string;
  at: number;
}

/** How many tokens a rule has read, and what it writes for them. */
type Step = [read: number, written: Piece[]];

/** A Compass query in words that DuckDB parses with the same meaning. Line and column refer to the original. */
export class Translation {
  readonly macros: Macros = new Map();
  readonly text: string;
  private readonly pieces: Piece[];

  constructor(private readonly sql: string) {
    this.pieces = this.sequence(tokensOf(sql));
    this.text = this.pieces.map(({ text }) => text).join('');
  }

  /** The place in the query of a position in `text`, which DuckDB counts in code points. */
  origin(position: number): number {
    let end = 0;
    return this.pieces.find(({ text }) => (end += Array.from(text).length) > position)?.at ?? this.sql.trimEnd().length;
  }

  private sequence(tokens: Token[]): Piece[] {
    const written: Piece[][] = [];
    for (let index = 0; index < tokens.length;) {
      const token = tokens[index]!;
      const [before, next] = [tokens[index - 1], tokens[index + 1]];
      const objection = objectionTo(token, before, next);
      if (objection) throw new QueryFault(objection, token.at);
      const [read, pieces] = this.top(tokens, index) ?? this.call(token, before, next) ?? [1, this.plain(token, next)];
      written.push(token.spaced ? [{ text: ' ', at: token.at }] : [], pieces);
      index += read;
    }
    return written.flat();
  }

  private plain(token: Token, next?: Token): Piece[] {
    const { kind, text, inner } = token;
    if (kind === 'group') return write(token, '(', this.sequence(inner), ')');
    if (kind === 'string') return write(token, text.replace(/^n/i, ' '));
    if (text.startsWith('[')) return write(token, ` ${identifier(text.slice(1, -1).replaceAll(']]', ']'))} `);
    // DuckDB would read `!=-` as one operator.
    if (text === '=' && /^[-+]$/.test(next?.text ?? '')) return write(token, '= ');
    return write(token, wordOf(token) === 'default' && next?.text === '.' ? '"default"' : text);
  }

  private top(tokens: Token[], index: number): Step | undefined {
    const [top, count, ...after] = tokens.slice(index, index + 4);
    if (!top || wordOf(top) !== 'top' || !/^(select|distinct|all)$/.test(wordOf(tokens[index - 1]))) return undefined;
    if (count?.kind !== 'number' && count?.kind !== 'group') return undefined;
    const variant = /^(percent|with ties)\b/.exec(after.map(wordOf).join(' '))?.[0];
    if (variant) throw new QueryFault(`TOP … ${variant.toUpperCase()} is not supported; use RANK() or NTILE()`, top.at);
    return [2, write(top, `${identifier(TOP)}(`, this.plain(count), '), ')];
  }

  private call(callee: Token, before?: Token, group?: Token): Step | undefined {
    // After these, the word is a type, an alias or a function of some schema.
    if (group?.kind !== 'group' || /^(\.|:|as)$/i.test(before?.text ?? '')) return undefined;
    const name = wordOf(callee);
    const given = argumentsOf(group);
    if (REFUSED.has(name)) throw new QueryFault(`${callee.text}() is not supported; ${REFUSED.get(name)}`, callee.at);
    if (/^(try_)?cast$/.test(name)) return [2, this.cast(callee, group.inner)];
    if (/^(try_)?convert$/.test(name)) return [2, this.convert(callee, given)];
    if (DATE_FUNCTIONS.has(name)) return [2, this.dateCall(callee, given)];
    const synonym = SYNONYMS.get(name);
    if (synonym) return [1, write(callee, synonym)];
    // SUBSTRING(s FROM 1 FOR 2) is standard SQL.
    const macro = name === 'substring' && given.length === 1 ? undefined : FUNCTIONS.get(name);
    return macro ? [2, this.macroCall(callee, name, macro, given)] : undefined;
  }

  private cast(callee: Token, inner: Token[]): Piece[] {
    const as = inner.findLastIndex((token) => wordOf(token) === 'as');
    if (as < 1) throw new QueryFault('syntax error: write CAST(value AS type)', callee.at);
    return this.conversion(callee, inner.slice(0, as), inner.slice(as + 1));
  }

  private convert(callee: Token, [type, value, style, ...more]: Token[][]): Piece[] {
    if (!type || !value || more.length > 0)
      throw new QueryFault('syntax error: write CONVERT(type, value) or CONVERT(type, value, style)', callee.at);
    if (style && !STYLES.has(spelling(style))) {
      const known = [...STYLES.keys()].join(', ');
      throw new QueryFault(`CONVERT's style ${spelling(style)} is not supported; use one of ${known}`, callee.at);
    }
    return this.conversion(callee, value, type, style && spelling(style));
  }

  private conversion(callee: Token, value: Token[], type: Token[], style = ''): Piece[] {
    const name = spelling(type).replace(/^["[](\w+)["\]]/, '$1');
    const body = conversionTo(name, STYLES.get(style));
    if (body)
      return this.macroCall(callee, `to_${name}${style && `_${style}`}`, `(x) AS ${withValue('x', body)}`, [value]);
    const asWritten = type.flatMap((token) => write(token, ' ', this.plain(token)));
    return write(callee, 'TRY_CAST(', this.sequence(value), ' AS', asWritten, ')');
  }

  private dateCall(callee: Token, [first = [], ...rest]: Token[][]): Piece[] {
    const part = partNamed(spelling(first).replace(/^['"](.*)['"]$/, '$1'));
    const macroOf = DATE_FUNCTIONS.get(wordOf(callee));
    if (part && macroOf) return this.macroCall(callee, `${wordOf(callee)}_${part}`, macroOf(part), rest);
    const message = `${callee.text}() does not support the part ${spelling(first)}; use one of ${PARTS.join(', ')}`;
    throw new QueryFault(message, first[0]?.at ?? callee.at);
  }

  private macroCall(callee: Token, name: string, macro: string, given: Token[][]): Piece[] {
    this.macros.set(name, macro);
    const list = given.flatMap((tokens, index) => write(callee, index > 0 ? ',' : '', this.sequence(tokens)));
    return write(callee, ` compass.${identifier(name)}(`, list, ')');
  }
}

/** DuckDB names a column without an alias after its expression, in which the macros' schema would show. */
export function titleOf(column: string): string {
  return column.replaceAll(/\bcompass\.(?:"([^"]+)"|(\w+))(?=\()/g, '$1$2');
}

function write({ at }: Token, ...parts: (string | Piece[])[]): Piece[] {
  return parts.flatMap((part) => (typeof part === 'string' ? { text: part, at } : part));
}

function spelling(tokens: Token[]): string {
  const texts = tokens.map(({ kind, text, inner }) => (kind === 'group' ? `(${spelling(inner)})` : text));
  return texts.join('').toLowerCase();
}
