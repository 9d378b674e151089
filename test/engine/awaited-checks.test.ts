import { expect, onTestFinished, test, vi } from 'vitest';
import { ConnectionMonitor } from '../../runtime/engine/membership/monitor.js';

// Fake timers do not reach this module.
vi.mock('node:timers/promises', () => ({
  setTimeout: (ms: number, _: unknown, { signal }: { signal: AbortSignal }) =>
    new Promise((resolve, reject) => {
      setTimeout(() => resolve(signal.removeEventListener('abort', reject)), ms);
      signal.addEventListener('abort', reject, { once: true });
    }),
}));

const HOUR = 3_600_000;

test('a rationed connection that is down is checked every two minutes only while messages wait for it', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const check = vi.fn(async (): Promise<void> => Promise.reject(new Error('down')));
  const monitor = new ConnectionMonitor();
  onTestFinished(() => monitor.stop());
  monitor.apply({
    publisher: { metadata: {}, spec: {} },
    flows: [],
    secrets: {},
    connections: [{ metadata: { name: 'lake' }, spec: {} }],
    connectors: { connection: () => ({ service: 'Catalog', isRationed: true, check }) },
  } as any);
  /** How many checks are made in this time, while a flow asks every 2 s or does not. */
  const checksIn = async (ms: number, isAwaited: boolean) => {
    check.mockClear();
    for (let passed = 0; passed < ms; passed += 2000) {
      if (isAwaited) monitor.problemsSince(['lake'], 0);
      await vi.advanceTimersByTimeAsync(2000);
    }
    return check.mock.calls.length;
  };

  await vi.advanceTimersByTimeAsync(2 * HOUR);
  expect(await checksIn(HOUR, false)).toBe(2);
  expect(await checksIn(HOUR, true)).toBeOneOf([30, 31]);
  check.mockResolvedValue();
  await checksIn(122_000, true);
  expect(monitor.problemsSince(['lake'], 0)).toEqual([]);
  expect(await checksIn(HOUR, true)).toBeLessThanOrEqual(3);
});
