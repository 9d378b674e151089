/** The server writes out this many places on either side of the point before it turns to an exponent. */
const PLAIN_PLACES = 15;

/** The fewest digits that tell a FLOAT from all others. */
export function shortestFloat(value: number): string {
  for (let digits = 1; ; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === Math.fround(value)) return String(rounded);
  }
}

/** A DOUBLE as the server prints it. */
export function doubleText(value: number): string {
  const { sign, digits, point } = partsOf(value);
  const isPlain = point > -PLAIN_PLACES && (point <= PLAIN_PLACES || digits.length > point);
  return sign + (isPlain ? plain(digits, point) : `${plain(digits, 1)}e${point - 1}`);
}

/** A DOUBLE(M, D) as the server prints it: the shortest digits if they fit, and then zeros. */
export function fixedText(value: number, places: number): string {
  const { sign, digits, point } = partsOf(value);
  if (digits.length - point > places) return value.toFixed(places);
  return sign + plain(digits.padEnd(point + places, '0'), point);
}

/** `point` digits come before the decimal point. */
function partsOf(value: number): { sign: string; digits: string; point: number } {
  const [mantissa, exponent] = Math.abs(value).toExponential().split('e') as [string, string];
  const sign = value < 0 || Object.is(value, -0) ? '-' : '';
  return { sign, digits: mantissa.replace('.', ''), point: Number(exponent) + 1 };
}

function plain(digits: string, point: number): string {
  if (point <= 0) return `0.${'0'.repeat(-point)}${digits}`;
  return point >= digits.length ? digits.padEnd(point, '0') : `${digits.slice(0, point)}.${digits.slice(point)}`;
}
