import { type HttpList, millis } from '../../../../crds/index.js';
import { textOf } from '../../../formats/decode/json-scan.js';
import { microsOf } from '../../../formats/encode/instants.js';
import { propertiesOf } from '../../../formats/records/properties.js';
import { withParameter } from '../../../kit/http/urls.js';
import type { Fields } from './page.js';

const DEFAULT_OVERLAP = '5m';
/** A number from here on counts milliseconds, and a smaller one seconds. */
const LEAST_MILLISECONDS = 1e11;
/** In milliseconds, the years 2001 to 2286. Any other number is a sequence, which no clock bounds. */
const [EARLIEST_TIME, LATEST_TIME] = [1e12, 1e13];

const NUMBER = /^\d+(\.\d+)?$/;
const TIME = /^\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d(?::\d\d)?(\.\d+)?(.*))?$/;

/** Where the next read of changes begins: `at` in milliseconds, and `text` as the application writes it. */
export type Position = { at: number; text: string };

function millisOf(text: string): number | undefined {
  if (NUMBER.test(text)) return Number(text) * (Number(text) < LEAST_MILLISECONDS ? 1000 : 1);
  const micros = microsOf(text);
  return micros === undefined ? undefined : Number(micros / 1000n);
}

/** A time in the form of `sample`, rounded down. A server may compare them as text. */
function written(at: number, sample: string): string {
  if (NUMBER.test(sample))
    return BigInt(Math.floor(Math.max(at, 0) / (Number(sample) < LEAST_MILLISECONDS ? 1000 : 1))).toString();
  const [, separator, fraction = '', zone = ''] = TIME.exec(sample)!;
  const offset = millisOf(sample.slice(0, sample.length - zone.length))! - millisOf(sample)!;
  const [day, time] = new Date(at + offset).toISOString().split('T') as [string, string];
  return separator ? `${day}${separator}${time.slice(0, 8)}${fraction.replace(/\d/g, '0')}${zone}` : day;
}

/** Watches the cursor's field through one read. */
export class Cursor {
  private highest?: Position;
  private readonly startedAt = performance.now();

  constructor(private readonly spec: NonNullable<HttpList['cursor']>) {}

  /** The URL that asks for the records from a position on. An OData filter that it has already stays in force. */
  static urlFrom(
    url: string,
    { parameter, value = '{cursor}' }: NonNullable<HttpList['cursor']>,
    { text }: Position,
  ): string {
    const condition = value.replaceAll('{cursor}', () => text);
    const given = parameter === '$filter' ? new URL(url).searchParams.get(parameter) : null;
    return withParameter(url, parameter!, given ? `(${given}) and (${condition})` : condition);
  }

  see(record: Fields): void {
    const json = valueAt(record, this.spec.field!);
    const text = textOf(json ?? '');
    const at = millisOf(text);
    if (at !== undefined && at > (this.highest?.at ?? -Infinity)) this.highest = { at, text };
  }

  /**
   * Call it after the last page. A record may have changed just after its page was read, so the position goes back by as
   * long as the read took. A record that is dated in the future must not take it past the server's own time.
   */
  next(before: Position | undefined, serverTime: number): Position | undefined {
    if (!this.highest) return before;
    const { text } = this.highest;
    const isTime = !NUMBER.test(text) || (this.highest.at >= EARLIEST_TIME && this.highest.at < LATEST_TIME);
    const reached = isTime
      ? Math.min(this.highest.at, serverTime) - (performance.now() - this.startedAt)
      : this.highest.at;
    const at = Math.floor(reached - millis(this.spec.overlap ?? DEFAULT_OVERLAP));
    return before && before.at >= at ? before : { at, text: written(at, text) };
  }
}

/** Dots lead into objects, unless they are part of a name. */
function valueAt(record: Fields, field: string): string | undefined {
  if (record.has(field)) return record.get(field);
  const [name = '', ...rest] = field.split('.');
  const inner = record.get(name);
  return inner?.startsWith('{') ? valueAt(propertiesOf(Buffer.from(inner)), rest.join('.')) : undefined;
}
