import type { Objects, Totals } from '../store/objects.js';
import type { Arrivals } from './protocol.js';

const SLOTS = 60;
const SECONDS = { second: 1, '5 seconds': 5, '15 seconds': 15, minute: 60, '5 minutes': 300, '15 minutes': 900 };
const HOURS = { hour: 1, '6 hours': 6, day: 24, week: 168, '30 days': 720, '365 days': 8760 };
const INTERVALS = [
  ...Object.entries(SECONDS).map(([name, seconds]) => ({ name, ms: seconds * 1000 })),
  ...Object.entries(HOURS).map(([name, hours]) => ({ name, ms: hours * 3_600_000 })),
];

/** The lake's whole life, in the shortest intervals that fit. */
export function arrivalsOf(objects: Objects, totals: Totals[]): Arrivals | undefined {
  if (totals.length === 0) return undefined;
  const earliest = Math.min(...totals.map((each) => each.earliest));
  const latest = Math.max(...totals.map((each) => each.latest));
  const interval = INTERVALS.find(({ ms }) => latest - earliest < ms * (SLOTS - 1)) ?? INTERVALS.at(-1)!;
  const start = earliest - (earliest % interval.ms);
  const arrived = new Map(objects.arrivals(interval.ms).map(({ at, records }) => [at, records]));
  const records = Array.from({ length: SLOTS }, (_, slot) => arrived.get(start + slot * interval.ms) ?? 0);
  return { start, interval, records };
}
