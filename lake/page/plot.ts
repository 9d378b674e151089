import type { Objects, Totals } from '../store/objects.js';
import { count, html, time, type Html } from './html.js';

const SLOTS = 60;
const SECONDS = { second: 1, '5 seconds': 5, '15 seconds': 15, minute: 60, '5 minutes': 300, '15 minutes': 900 };
const HOURS = { hour: 1, '6 hours': 6, day: 24, week: 168, '30 days': 720, '365 days': 8760 };
const INTERVALS = [
  ...Object.entries(SECONDS).map(([name, seconds]) => ({ name, ms: seconds * 1000 })),
  ...Object.entries(HOURS).map(([name, hours]) => ({ name, ms: hours * 3_600_000 })),
];
const BOX = { left: 44, right: 1000, top: 8, bottom: 128 };

/** Records over time. The scale is logarithmic, or a load would flatten all the changes that follow it. */
export function plot(objects: Objects, totals: Totals[]): Html {
  if (totals.length === 0)
    return html`<h2>Arrivals</h2>
      <p>Nothing has arrived yet.</p>`;
  const earliest = Math.min(...totals.map((each) => each.earliest));
  const latest = Math.max(...totals.map((each) => each.latest));
  const interval = INTERVALS.find(({ ms }) => latest - earliest < ms * (SLOTS - 1)) ?? INTERVALS.at(-1)!;
  const start = earliest - (earliest % interval.ms);
  const arrivals = objects.arrivals(interval.ms).filter(({ records }) => records > 0);

  const decades = Math.ceil(Math.log10(Math.max(10, ...arrivals.map(({ records }) => records))));
  const slot = (BOX.right - BOX.left) / SLOTS;
  // Half a decade below 1 gives a single record a bar too.
  const yOf = (records: number): number =>
    BOX.bottom - ((BOX.bottom - BOX.top) * (Math.log10(records) + 0.5)) / (decades + 0.5);

  const grid = Array.from({ length: decades + 1 }, (_, decade) => 10 ** decade).map(
    (records) =>
      html`<line x1="${BOX.left}" x2="${BOX.right}" y1="${yOf(records)}" y2="${yOf(records)}" />
        <text x="${BOX.left - 8}" y="${yOf(records) + 4}" text-anchor="end"
          >${records.toLocaleString('en', { notation: 'compact' })}</text
        >`,
  );
  const bars = arrivals.map(
    ({ at, records }) =>
      html`<rect
        x="${BOX.left + ((at - start) / interval.ms) * slot}"
        y="${yOf(records)}"
        width="${slot - 3}"
        height="${BOX.bottom - yOf(records)}"
        rx="2"
      >
        <title>${time(at)}: ${count(records, 'record')}</title>
      </rect>`,
  );
  const ticks = ['start', 'middle', 'end'].map(
    (anchor, half) =>
      html`<text x="${BOX.left + (half * SLOTS * slot) / 2}" y="${BOX.bottom + 18}" text-anchor="${anchor}"
        >${time(start + (half * SLOTS * interval.ms) / 2)}</text
      >`,
  );
  return html`<div class="title">
      <h2>Arrivals</h2>
      <p>records per ${interval.name}, logarithmic; times in UTC</p>
    </div>
    <svg viewBox="0 0 ${BOX.right} ${BOX.bottom + 22}" role="img" aria-label="Records that arrived over time">
      ${grid}${bars}${ticks}
    </svg>`;
}
