import { type Token, wordOf } from './tokens.js';

/** A name in brackets may touch these words. Touching any other, the brackets were meant as a subscript. */
const BEFORE_NAME = /^(select|distinct|as|from|join|on|where|and|or|not|by|having|case|when|then|else|with)$/;

/** Why a token is refused, where DuckDB would take it for something else than Compass may. */
export function objectionTo(token: Token, before?: Token, next?: Token): string | undefined {
  const { kind, text } = token;
  const touched = next?.kind === 'word' && !next.spaced ? next.text : '';
  if (!before && /^exec(ute)?$/.test(wordOf(token))) return "EXEC is supported only as EXEC infor.clear_table('name')";
  if (text === '^') return 'the operator ^ is not supported; use POWER() or xor()';
  if (text === '@' && touched) return `the variable @${touched} is not supported; write its value`;
  if (kind === 'number' && touched)
    return `${text}${touched} is not supported as a number; put a name in double quotes`;
  if (kind === 'string' && wordOf(before) === 'like' && /\[.+\]/.test(text))
    return '[…] in a LIKE pattern is not supported; use regexp_matches() or contains()';
  if (isSubscript(token, before)) return 'brackets enclose a name, so a subscript is not supported; use JSON_VALUE()';
  return undefined;
}

function isSubscript({ text, spaced }: Token, before?: Token): boolean {
  if (!before || spaced || !text.startsWith('[')) return false;
  return before.kind !== 'symbol' && before.kind !== 'number' && !BEFORE_NAME.test(wordOf(before));
}
