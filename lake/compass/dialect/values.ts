/* SQL that reads a value of any type. A column whose values are mixed has the type JSON. */

/**
 * Evaluates `body` with `value` as `v`. A macro copies an argument wherever it is used, so without this, nested calls
 * would grow exponentially.
 */
export const withValue = (value: string, body: string): string => `list_transform([${value}], lambda v: ${body})[1]`;

/** The text of `v`. A JSON string loses its quotes, and a JSON number keeps its digits. */
export const TEXT = `if(typeof(v) = 'JSON' AND starts_with(v::VARCHAR, '"'), v::VARCHAR ->> '$', v::VARCHAR)`;

export const IS_TEMPORAL = `typeof(v) ~ 'DATE|TIMESTAMP.*'`;

/** `v` as a point in time. Dates in ERP tables are often written as 20260102, in a number or in text. */
export const instant = (cast: 'cast' | 'try_cast'): string => String.raw`
  coalesce(
    if(${IS_TEMPORAL}, NULL, try_strptime(regexp_extract(${TEXT}, '^\s*(\d{8})(\.0+)?\s*$', 1), '%Y%m%d'))::TIMESTAMPTZ,
    ${cast}(v AS TIMESTAMPTZ))`;

export const textOf = (value: string): string => withValue(value, TEXT);
export const instantOf = (value: string): string => withValue(value, instant('cast'));

/** DuckDB's JSON functions round fractions, so each number is made a string. Valid JSON has no raw `chr(1)`. */
export function withNumbersQuoted(json: string): string {
  const stringOrNumber = String.raw`("(?:[^"\\]|\\.)*")|(-?\d[\d.eE+-]*)`;
  const marked = String.raw`regexp_replace(${json}::VARCHAR, '${stringOrNumber}', '\1' || chr(1) || '\2' || chr(1), 'g')`;
  return `replace(replace(${marked}, chr(1) || chr(1), ''), chr(1), '"')`;
}
