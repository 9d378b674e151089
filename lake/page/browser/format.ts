export function count(value: number, noun?: string): string {
  return `${value.toLocaleString('en')}${noun ? ` ${noun}${value === 1 ? '' : 's'}` : ''}`;
}

/** In UTC, like the times in results. */
export function time(epochMs: number): string {
  return new Date(epochMs).toISOString().slice(0, 19).replace('T', ' ');
}

export function clock(epochMs: number): string {
  return `${time(epochMs).slice(11)} UTC`;
}

export function size(bytes: number): string {
  const units = ['B', 'kB', 'MB', 'GB'];
  const power = units.findLastIndex((_, index) => index === 0 || bytes >= 1000 ** index);
  return `${(bytes / 1000 ** power).toLocaleString('en', { maximumFractionDigits: 1 })} ${units[power]}`;
}
