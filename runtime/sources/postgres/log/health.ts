import type { Session } from '../../../connections/postgres.js';
import type { Stalled } from '../../../errors.js';
import type { Names } from './names.js';
import { standbyProblem } from './preflight.js';

export interface Health {
  retainedWalBytes?: number;
  warnings: string[];
  /** The server was set up anew in a way that makes reading harmful. */
  problem?: Stalled;
}

interface Readings {
  retained: number | null;
  uncapped: boolean;
  standbyNames: string;
  application: string;
}

const READINGS = `
  SELECT (SELECT (pg_current_wal_lsn() - restart_lsn)::float8 FROM pg_replication_slots WHERE slot_name = $1) AS retained,
         current_setting('max_slot_wal_keep_size') = '-1' AS uncapped, current_setting('application_name') AS application,
         current_setting('synchronous_standby_names') AS "standbyNames"`;

const UNCAPPED =
  "Nothing limits the WAL that this flow's slot retains while it is stopped or behind, so the server's disk can fill. " +
  "Run: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();";

export async function healthOf(session: Session, names: Names): Promise<Health> {
  const readings = (await session.query<Readings>(READINGS, [names.slot]))[0]!;
  return {
    retainedWalBytes: readings.retained ?? undefined,
    warnings: readings.uncapped ? [UNCAPPED] : [],
    problem: standbyProblem(readings),
  };
}
