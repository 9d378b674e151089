const MILLIS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };
const BYTES: Record<string, number> = {
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};

/** A valid duration, such as `30s` or `1h30m`, in milliseconds. */
export function millis(duration: string): number {
  const parts = [...duration.matchAll(/([\d.]+)(ms|[smhd])/g)];
  return Math.round(parts.reduce((sum, [, count, unit]) => sum + Number(count) * MILLIS[unit!]!, 0));
}

/** A valid quantity, such as `5M` or `10Gi`, in bytes. */
export function bytes(quantity: string): number {
  return Math.ceil(parseFloat(quantity) * (BYTES[quantity.replace(/^[\d.]+/, '')] ?? 1));
}
