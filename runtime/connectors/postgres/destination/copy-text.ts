import { parse, stringify } from 'lossless-json';
import { type Cell, textOf } from '../../../formats/records/cells.js';
import type { Binding } from '../../../kit/tables/dialect.js';
import { exactValueOf } from '../../../kit/tables/values.js';

const COPY_ESCAPES: Record<string, string> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t' };

/** COPY's text format, which can say any value of any type. */
export function copyTextOf(bindings: Binding[], rows: Cell[][]): Buffer {
  const fields = bindings.map(copyFieldOf);
  const lines: string[] = [];
  const line: string[] = [];
  for (const cells of rows) {
    for (let at = 0; at < bindings.length; at++) line[at] = fields[at]!(cells[bindings[at]!.cell]!);
    lines.push(line.join('\t'));
  }
  return Buffer.from([...lines, ''].join('\n'));
}

function copyFieldOf(binding: Binding): (cell: Cell) => string {
  const text = binding.stored.array ? arrayOf(binding) : scalarOf(binding);
  return (cell) => {
    if (cell === null) return '\\N';
    const field = text(cell);
    return /[\\\n\r\t]/.test(field) ? field.replaceAll(/[\\\n\r\t]/g, (special) => COPY_ESCAPES[special]!) : field;
  };
}

function scalarOf(binding: Binding): (json: string) => string {
  const valueOf = exactValueOf(binding);
  return (json) => {
    const value = valueOf(json);
    return typeof value === 'string' ? value : `\\x${value.toString('hex')}`;
  };
}

function arrayOf(binding: Binding): (json: string) => string {
  const elementOf = scalarOf({ ...binding, column: { ...binding.column, array: false } });
  const literalOf = (value: unknown): string => {
    if (Array.isArray(value)) return `{${value.map(literalOf).join(',')}}`;
    if (value === null) return 'NULL';
    return `"${elementOf(stringify(value)!).replaceAll(/["\\]/g, '\\$&')}"`;
  };
  return (json) => (json.startsWith('[') ? literalOf(parse(json)) : textOf(json));
}
