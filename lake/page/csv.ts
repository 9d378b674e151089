import { stringify } from 'csv-stringify/sync';
import type { Column, Result } from '../compass/result.js';

const BATCH_ROWS = 2000;
/** A spreadsheet rounds a number with more. */
const MAX_DIGITS = 15;
/** A leading apostrophe is among them, so that an added one can be told from one that was there. */
const FORMULA = /^(?:['\t\r\n]|\s*[=+\-@＝＋－＠])/;
const CONSTANT = /^\s*(?:true|false|#[a-z/\d]+[!?]?)\s*$/i;
/** The only letters that a number, a date or a time is written with. */
const NOTATION = /(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}|[ap]m|(?<=\d)[et](?=[-+\d])/gi;

/** The whole result for a spreadsheet. An apostrophe leads each value that it would run or convert. */
export async function* spreadsheetCsv(result: Result): AsyncGenerator<string> {
  const options = { record_delimiter: 'windows', quoted_match: /^$|[;\t\r\n]/ } as const;
  yield stringify([result.columns.map(({ name }) => kept(name, 'text'))], { ...options, bom: true });
  for (let offset = 0; offset < result.rows;) {
    const { rows } = await result.page(offset, BATCH_ROWS);
    const cells = rows.map((row) =>
      result.cellsOf(row).map((cell, at) => cell && kept(cell, result.columns[at]!.kind)),
    );
    yield stringify(cells, options);
    offset += rows.length;
  }
}

function kept(value: string, kind: Column['kind']): string {
  const isAtRisk = kind === 'number' ? isBeyondSpreadsheets(value) : kind === 'text' && looksLikeMore(value);
  return isAtRisk ? `'${value}` : value;
}

function isBeyondSpreadsheets(number: string): boolean {
  const digits = number.replaceAll(/e.*|\D/gi, '').replaceAll(/^0+|0+$/g, '');
  return digits.length > MAX_DIGITS || !Number.isFinite(Number(number));
}

function looksLikeMore(text: string): boolean {
  return (
    FORMULA.test(text) || CONSTANT.test(text) || (/\d/.test(text) && !/\p{L}/u.test(text.replaceAll(NOTATION, '')))
  );
}
