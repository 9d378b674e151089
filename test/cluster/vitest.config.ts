import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  test: {
    ...base.test,
    include: ['test/cluster/**/*.test.ts'],
    exclude: [],
    globalSetup: 'test/cluster/support/setup.ts',
    // The files share one operator, and some of them restart it.
    fileParallelism: false,
    maxWorkers: 1,
    testTimeout: 300_000,
    hookTimeout: 300_000,
    reporters: ['verbose'],
    expect: { poll: { timeout: 120_000, interval: 500 } },
  },
});
