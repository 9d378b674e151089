import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

const common = {
  ...base.test,
  testTimeout: 300_000,
  hookTimeout: 300_000,
  expect: { poll: { timeout: 120_000, interval: 500 } },
};

/** These need the cluster to themselves: they count its writes, or take the operator away. */
const ALONE = ['test/cluster/{quick-start,chart}.test.ts'];

export default defineConfig({
  test: {
    globalSetup: 'test/cluster/support/setup.ts',
    reporters: ['verbose'],
    projects: [
      {
        test: {
          ...common,
          name: 'together',
          include: ['test/cluster/*.test.ts'],
          exclude: ALONE,
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
        },
      },
      { test: { ...common, name: 'alone', include: ALONE, exclude: [], maxWorkers: 1, sequence: { groupOrder: 2 } } },
    ],
  },
});
