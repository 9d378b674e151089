import type { VNode } from 'preact';
import type { Arrivals } from '../protocol.js';
import { count, time } from './format.js';
import { Card } from './parts.js';

/**
 * The scale is logarithmic, or a load would flatten all the changes that follow it. Only the bars stretch with the
 * page, so labels keep their size.
 */
export function Chart({ start, interval, records }: Arrivals): VNode {
  const most = Math.max(...records);
  const decades = Math.ceil(Math.log10(Math.max(10, most)));
  // Half a decade below 1 gives a single record a bar too.
  const heightOf = (value: number): string => `${value && (100 * (Math.log10(value) + 0.5)) / (decades + 0.5)}%`;
  const timeOf = (slot: number): string => time(start + slot * interval.ms);
  return (
    <Card title="Arrivals" aside={<p>records per {interval.name}, logarithmic; times in UTC</p>}>
      <div
        class="chart"
        role="img"
        aria-label={`Up to ${count(most, 'record')} per ${interval.name} since ${timeOf(0)}`}
      >
        <div class="bars">
          {Array.from({ length: decades + 1 }, (_, decade) => 10 ** decade).map((level) => (
            <span key={level} style={{ bottom: heightOf(level) }}>
              {level.toLocaleString('en', { notation: 'compact' })}
            </span>
          ))}
          {records.map((value, slot) => (
            <div key={slot} style={{ height: heightOf(value) }} title={`${timeOf(slot)}: ${count(value, 'record')}`} />
          ))}
        </div>
        <div class="times">
          {[0, records.length / 2, records.length].map((slot) => (
            <span key={slot}>{timeOf(slot)}</span>
          ))}
        </div>
      </div>
    </Card>
  );
}
