import { defineConfig } from 'vitest/config';
import base from '../vitest.config.js';

/** The tests whose outcome depends on the server's version, by the variable that names the folder of its programs. */
const TESTS = {
  SLUICE_TEST_MYSQL_BIN: [
    'test/connectors/mysql/*.test.ts',
    'test/connectors/mysql/log/mysql.slow.test.ts',
    'test/kit/triggers/connections.test.ts',
  ],
  SLUICE_TEST_POSTGRES_BIN: [
    'test/connectors/postgres/{catalog,connection,destination,drift.slow,publication,rows,triggers,triggers.slow,waits}.test.ts',
  ],
};

const include = Object.entries(TESTS).flatMap(([variable, files]) => (process.env[variable] ? files : []));
if (include.length === 0) {
  throw new Error(`Set ${Object.keys(TESTS).join(' or ')} to the folder that holds mysqld, or initdb and postgres.`);
}

// An emulated server keeps a processor busy, and is slow to start.
export default defineConfig({
  test: { ...base.test, include, exclude: [], maxWorkers: 2, testTimeout: 400_000, hookTimeout: 400_000 },
});
