import { Decimal } from '../../formats/decimal.js';
import { microsOf } from '../../formats/encode/instants.js';
import { Fault } from '../../model/expression-fault.js';

export type TimeKind = 'date' | 'timestamp' | 'instant';

const SECOND = 1_000_000n;
const DAY_MS = 86_400_000;
const DAY = BigInt(DAY_MS) * 1000n;
const [EARLIEST, LATEST] = [microsOf('0000-01-01')!, microsOf('9999-12-31T23:59:59.999999')!];
/** PostgreSQL's open ends of a period. They can be compared and passed on. */
const INFINITIES = new Map([
  ['infinity', 2n ** 80n],
  ['-infinity', -(2n ** 80n)],
]);

const remainder = (value: bigint, unit: bigint): bigint => ((value % unit) + unit) % unit;
const withoutTrailingZeros = (number: string): string => number.replace(/\.?0*$/, '');

/** Epoch microseconds. A date or a timestamp, which has no zone, counts as UTC. */
export class Time {
  constructor(
    readonly kind: TimeKind,
    readonly micros: bigint,
  ) {}

  static parse(kind: TimeKind, text: string): Time | undefined {
    const micros = INFINITIES.get(text) ?? microsOf(text);
    return micros === undefined ? undefined : new Time(kind, micros);
  }

  get finite(): bigint {
    if (this.micros < EARLIEST || this.micros > LATEST) throw new Fault('a time is outside the years 0 to 9999');
    return this.micros;
  }

  plus(micros: bigint): Time {
    return new Time(this.kind, new Time(this.kind, this.finite + micros).finite);
  }

  /** A `Date` whose UTC fields show the clock in that zone. */
  clock(zone?: Zone): Date {
    const millis = Number((this.finite - remainder(this.micros, 1000n)) / 1000n);
    return new Date(millis + (zone?.offsetAt(millis) ?? 0));
  }

  date(zone?: Zone): Time {
    return new Time('date', BigInt(Math.floor(this.clock(zone).getTime() / DAY_MS)) * DAY);
  }

  toString(): string {
    for (const [text, micros] of INFINITIES) if (micros === this.micros) return text;
    const iso = this.clock().toISOString();
    if (this.kind === 'date') return iso.slice(0, 10);
    const fraction = withoutTrailingZeros(`.${String(remainder(this.micros, SECOND)).padStart(6, '0')}`);
    return `${iso.slice(0, 19)}${fraction}${this.kind === 'instant' ? 'Z' : ''}`;
  }
}

export const UNIT_MICROS = { h: 3600n * SECOND, m: 60n * SECOND, s: SECOND, ms: 1000n, us: 1n };

export class Duration {
  constructor(readonly micros: bigint) {}

  static parse(text: string): Duration | undefined {
    if (!/^[+-]?(0|((\d+(\.\d*)?|\.\d+)(h|ms|m|s|us|ns))+)$/.test(text)) return undefined;
    let micros = 0n;
    for (const [, amount, unit] of text.matchAll(/([\d.]+)([a-z]+)/g)) {
      const unitMicros =
        unit === 'ns' ? new Decimal(1n, 3) : new Decimal(UNIT_MICROS[unit as keyof typeof UNIT_MICROS]);
      micros += Decimal.parse(amount!)!.times(unitMicros).rounded('trunc').units;
    }
    return new Duration(text.startsWith('-') ? -micros : micros);
  }

  toString(): string {
    return `${withoutTrailingZeros(new Decimal(this.micros, 6).toString())}s`;
  }
}

/** An IANA name, or an offset such as `+02:00`. */
export class Zone {
  private readonly format: Intl.DateTimeFormat | undefined;

  constructor(private readonly name: string) {
    if (/^[+-]\d\d:\d\d$/.test(name)) return;
    try {
      this.format = new Intl.DateTimeFormat('en', { timeZone: name, timeZoneName: 'longOffset' });
    } catch {
      throw new Fault('not a time zone such as "Europe/Berlin" or "+02:00"');
    }
  }

  offsetAt(millis: number): number {
    const offset = /([+-])(\d\d):(\d\d)(?::(\d\d))?$/.exec(this.format?.format(millis) ?? this.name);
    const [, sign, hours = 0, minutes = 0, seconds = 0] = offset ?? [];
    return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  }
}

export function dayOfYear(clock: Date): number {
  return Math.floor((clock.getTime() - new Date(clock).setUTCMonth(0, 1)) / DAY_MS);
}
