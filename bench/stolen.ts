import { readFileSync } from 'node:fs';

const MOST_STOLEN = 0.03;
const TRIES = 3;

/** From the first line of /proc/stat, whose eighth number is the time that a virtual machine's host gave to others. */
function ticks(): { stolen: number; all: number } {
  const numbers = readFileSync('/proc/stat', 'latin1').split(/\s+/, 9).slice(1).map(Number);
  return { stolen: numbers[7], all: numbers.reduce((sum, each) => sum + each) };
}

/** Gives a function that tells the share of the cores that the host has taken since now. */
export function watchHost(): () => number {
  const before = ticks();
  return () => {
    const { stolen, all } = ticks();
    return (stolen - before.stolen) / Math.max(1, all - before.all);
  };
}

/**
 * Repeats a trial that the host has disturbed. Its result has no say in that, and the last try counts as it is. The peak
 * of memory is the highest of all tries.
 */
export async function undisturbed<T extends { peakMiB?: number }>(trial: () => Promise<T>): Promise<T> {
  for (let tries = 1, peakMiB = 0; ; tries++) {
    const stolen = watchHost();
    const sample = await trial();
    peakMiB = Math.max(peakMiB, sample.peakMiB ?? 0);
    if (stolen() <= MOST_STOLEN || tries === TRIES) return { ...sample, peakMiB };
  }
}
