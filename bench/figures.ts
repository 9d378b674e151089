import { table } from '../cli/terminal/format.js';
import { RUNS } from './options.js';
import type { Sample } from './process.js';
import { undisturbed } from './stolen.js';

export type Trial<T = Sample> = () => Promise<T>;

/** Lower is better, unless `atLeast`. */
export interface Goal {
  must?: number;
  aim?: number;
  atLeast?: boolean;
}

export const MEMORY: Goal = { must: 384, aim: 256 };
const MISSED = 'MISSED';
const figures: string[][] = [];

export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.min(Math.floor(values.length * share), values.length - 1)];
}

/** The median of each number, but the highest peak of memory. */
export function typical<T extends object>(samples: T[]): T {
  const of = (name: string) => samples.map((sample) => sample[name as keyof T] as number);
  const entries = Object.keys(samples[0]).map((name) => [name, percentile(of(name), name === 'peakMiB' ? 1 : 0.5)]);
  return Object.fromEntries(entries);
}

/** Runs the trials in turn, again and again, so that whatever else the machine does falls on all alike. */
export async function measure<T extends object[]>(...trials: { [N in keyof T]: Trial<T[N]> }): Promise<T> {
  const samples = trials.map((): object[] => []);
  for (let run = 0; run < RUNS; run++) {
    for (const [index, trial] of trials.entries()) samples[index].push(await undisturbed(trial));
  }
  return samples.map(typical) as T;
}

export function shown(value: number, unit = ''): string {
  const digits = value >= 100 || Number.isInteger(value) ? 0 : 2;
  const number = value.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return /^\w/.test(unit) ? `${number} ${unit}` : number + unit;
}

export function figure(name: string, value: number, unit: string, goal: Goal = {}, detail = ''): void {
  const { must, aim, atLeast } = goal;
  const meets = (limit?: number) => limit !== undefined && (atLeast ? value >= limit : value <= limit);
  const verdict = must === undefined ? '' : meets(aim) ? 'aim met' : meets(must) ? 'met' : MISSED;
  const limits = [must, aim].map((limit) => (limit === undefined ? '' : shown(limit, unit)));
  figures.push([name, shown(value, unit), ...limits, verdict, detail]);
  console.error(`  ${[name, shown(value, unit), verdict, detail].filter(Boolean).join(' | ')}`);
}

export const costOf = ({ seconds, cpuSeconds, peakMiB }: Sample): string =>
  `${shown(seconds, 's')}, ${shown(cpuSeconds, 's')} of CPU, ${shown(Math.round(peakMiB), 'MiB')}`;

export function timeRatio(name: string, sample: Sample, baseline: [string, Sample], goal?: Goal): void {
  const [other, { seconds }] = baseline;
  figure(name, sample.seconds / seconds, '×', goal, `${costOf(sample)}; ${other}: ${shown(seconds, 's')}`);
}

export const summary = (): string => table(['FIGURE', 'RESULT', 'MUST', 'AIM', 'VERDICT', 'DETAIL'], figures);
export const anyMissed = (): boolean => figures.some((row) => row.includes(MISSED));
