export type DecimalMark = '.' | ',';

/** Thousands in threes, or as in India, with one kind of separator throughout. */
const numberWith = (mark: string, separator: string): RegExp =>
  new RegExp(
    String.raw`^(?=[${mark}]?\d)(\d*|[1-9]\d{0,2}([${separator} '’\u00a0\u202f\u2009])(?:(?:\d{3}\2)*|(?:\d\d\2)+)\d{3})` +
      String.raw`(?:[${mark}](\d*))?(e[+-]?\d+)?$`,
    'i',
  );

const NUMBERS = { '.': numberWith('.', ','), ',': numberWith(',', '.') };
const NEGATIVE = /^[-−](.+)$|^(.+)-$|^\((.+)\)$/;
const WIDE_DIGITS = /[０-９．，－]/g;
const WIDE_OFFSET = 0xfee0;
/** Far more digits than any declared type has. */
const MAX_LENGTH = 4096;

/** A number as people write it with this decimal mark, in the form `-1234.5`. Undefined if the text is none. */
export function plainNumber(written: string, mark: DecimalMark): string | undefined {
  if (written.length > MAX_LENGTH) return undefined;
  const text = written.replace(WIDE_DIGITS, (wide) => String.fromCharCode(wide.charCodeAt(0) - WIDE_OFFSET));
  const negated = NEGATIVE.exec(text)?.slice(1).find(Boolean);
  const [sign, magnitude] = negated === undefined ? ['', text.replace(/^\+/, '')] : ['-', negated];
  if (/^inf(inity)?$/i.test(magnitude)) return `${sign}Infinity`;
  if (/^nan$/i.test(text)) return 'NaN';
  const [, whole, , fraction, exponent = ''] = NUMBERS[mark].exec(magnitude) ?? [];
  if (whole === undefined) return undefined;
  return `${sign}${whole.replaceAll(/\D/g, '') || '0'}${fraction ? `.${fraction}` : ''}${exponent}`;
}
