import { CLOSE_BRACKET, OPEN_BRACE, OPEN_BRACKET } from '../ascii.js';
import { eachProperty, skipSpace } from '../decode/json-scan.js';
import { Flaw, isAmong, type Reading } from './records.js';

/** What applications call the rows in their answers. */
const USUAL_NAMES = /^(data|items|records|results?|rows|values?)$/i;

/** Where the rows of a JSON file are. */
export interface RowPlace {
  /** The properties that lead to them from an outermost object. Empty if those objects are the rows. */
  path: string[];
  /** For a path that was found and not given: throws if the rest of the wrapper shows that it may be a row. */
  confirm?(wrapper: object, line: number): void;
}

const doubt = (line: number): Flaw =>
  new Flaw(
    line,
    'this object may be one row, or hold the rows. Set rowPath to their property, or to "." if it is a row',
  );

/** Finds the rows from the beginning of a file. Only a file that is a single object can be a wrapper without `rowPath`. */
export function findRows(sample: string, { rowPath, key = [], expected }: Reading): RowPlace {
  if (rowPath !== undefined) return { path: rowPath.split('/').filter((step) => step !== '' && step !== '.') };
  const bytes = Buffer.from(sample);
  const start = skipSpace(bytes, 0);
  if (bytes[start] !== OPEN_BRACE) return { path: [] };

  const names: string[] = [];
  const lists: string[] = [];
  const namesInItems: string[] = [];
  const nameAt = (from: number, to: number): string => bytes.toString('utf8', from + 1, to - 1);
  const end = eachProperty(bytes, start, (nameStart, nameEnd, from) => {
    const name = nameAt(nameStart, nameEnd);
    const first = bytes[from] === OPEN_BRACKET ? bytes[skipSpace(bytes, from + 1)] : undefined;
    names.push(name);
    if (first === OPEN_BRACE)
      eachProperty(bytes, skipSpace(bytes, from + 1), (at, to) => namesInItems.push(nameAt(at, to)));
    if (first === OPEN_BRACE || (first === CLOSE_BRACKET && USUAL_NAMES.test(name))) lists.push(name);
  });
  const isRow = (own: string[]): boolean => own.some((name) => isAmong(name, key.length > 0 ? key : expected));
  if (lists.length === 0 || skipSpace(bytes, end) < bytes.length || isRow(names)) return { path: [] };

  const [list] = lists as [string];
  const isEvident = isRow(namesInItems) || USUAL_NAMES.test(list) || (names.length === 1 && end <= bytes.length);
  if (lists.length > 1 || !isEvident) throw doubt(1);
  const isList = (value: unknown): boolean => Array.isArray(value) && value[0]?.constructor === Object;
  // `{"id": 7, "items": […]}` is as likely an order as a page of results.
  const isIdentified = (own: string[]): boolean => expected.length === 0 && isAmong('id', own);
  let wrappers = 0;
  return {
    path: [list],
    confirm(wrapper, line) {
      const own = Object.keys(wrapper);
      if (++wrappers > 1 || isRow(own) || isIdentified(own) || Object.values(wrapper).some(isList)) throw doubt(line);
    },
  };
}
