import { defineConfig } from 'vitest/config';
import base from '../vitest.config.js';

// Where no binary can be fetched, each installation compiles SQLite.
export default defineConfig({
  test: { ...base.test, include: ['test/install/**/*.test.ts'], exclude: [], testTimeout: 1_200_000 },
});
