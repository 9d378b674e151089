import { randomInt } from 'node:crypto';
import { defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => {
  const soak = mode === 'soak';
  const {
    SLUICE_SEED = String(randomInt(1e9)),
    SLUICE_ROUNDS = soak ? '5' : '1',
    SLUICE_FAULTS_PER_ROUND = soak ? '100' : '40',
  } = process.env;
  return {
    test: {
      include: [soak ? 'test/torture/{embedded,shared}.test.ts' : 'test/torture/*.test.ts'],
      env: { SLUICE_SEED, SLUICE_ROUNDS, SLUICE_FAULTS_PER_ROUND },
      reporters: 'verbose',
      // Each wait in a round has a deadline of its own.
      testTimeout: 0,
      expect: { poll: { timeout: 60_000, interval: 100 } },
      hookTimeout: 60_000,
      // They mostly wait, so the stores run side by side even on two processors.
      maxWorkers: 3,
    },
  };
});
