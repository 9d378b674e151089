// npm run bench -- [CASE… | all] [--rows 1000000] [--runs 3]
import { availableParallelism, machine, totalmem } from 'node:os';
import { csv, oversizedFiles } from './cases/csv.js';
import { compare, compareTenTimes } from './cases/compare.js';
import * as iceberg from './cases/iceberg.js';
import * as intoPostgres from './cases/into-postgres.js';
import { binlogChanges, binlogLoad, binlogTransaction } from './cases/binlog.js';
import { verifyTables } from './cases/many-verified.js';
import * as orderLines from './cases/order-lines.js';
import { pauses } from './cases/pauses.js';
import * as running from './cases/running.js';
import * as scaling from './cases/scaling.js';
import * as shapes from './cases/shapes.js';
import * as size from './cases/size.js';
import { endCase, otherServer, stopServers } from './data.js';
import { anyMissed, shown, summary } from './figures.js';
import { CHOSEN, ROWS, RUNS } from './options.js';
import { watchHost } from './stolen.js';

const CASES: Record<string, () => Promise<void>> = {
  load: orderLines.loads,
  changes: orderLines.changes,
  csv,
  'oversized-files': oversizedFiles,
  latency: running.latency,
  'ten-times': size.tenTimes,
  'one-transaction': size.oneTransaction,
  'many-tables': size.manyTables,
  idle: running.idle,
  'start-up': running.startUp,
  'take-over': running.takeOver,
  'shared-store': orderLines.sharedStore,
  'into-postgres': intoPostgres.loads,
  'changes-into-postgres': intoPostgres.changes,
  'mariadb-into-postgres': intoPostgres.fromMariaDb,
  iceberg: iceberg.loads,
  'iceberg-ten-times': iceberg.tenTimes,
  'iceberg-wide': iceberg.wide,
  'iceberg-small-commits': iceberg.smallCommits,
  'query-all': intoPostgres.queryAll,
  verify: orderLines.verify,
  'verify-tables': verifyTables,
  'calculated-field': orderLines.calculatedField,
  triggers: size.triggers,
  compare,
  'compare-ten-times': compareTenTimes,
  'mariadb-load': binlogLoad,
  'mariadb-changes': binlogChanges,
  'mariadb-transaction': binlogTransaction,
  posts: running.posts,
  transformers: scaling.transformers,
  publishers: scaling.publishers,
  pods: scaling.pods,
  pauses,
  narrow: shapes.narrow,
  wide: shapes.wide,
  'single-rows': shapes.singleRows,
  'fetch-by-key': shapes.fetchByKey,
};
const CORE = ['load', 'changes'];

const names = CHOSEN.includes('all') ? Object.keys(CASES) : CHOSEN.length > 0 ? CHOSEN : CORE;
const unknown = names.find((name) => !Object.hasOwn(CASES, name));
if (unknown !== undefined) {
  console.error(`There is no case "${unknown}". Choose from: all ${Object.keys(CASES).join(' ')}`);
  process.exit(2);
}

let failed = false;
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void stopServers().then(() => process.exit(1)));
const hardware = `${availableParallelism()} ${machine()} cores, ${Math.round(totalmem() / 2 ** 30)} GiB`;
const software = `Node.js ${process.versions.node}, PostgreSQL ${(await otherServer()).version}`;
for (const name of names) {
  console.error(`${name} (at ${Math.round(process.uptime())} s)`);
  const stolen = watchHost();
  await CASES[name]().catch((error: unknown) => {
    console.error(error);
    failed = true;
  });
  console.error(`  The host took ${Math.round(100 * stolen())}% of the cores.`);
  await endCase();
}
await stopServers();
console.log(`\n${shown(ROWS)} rows, median of ${RUNS}; ${hardware}; ${software}\n\n${summary()}`);
process.exit(failed || anyMissed() ? 1 : 0);
