import type { SluiceError } from '../../../model/errors.js';
import type { Session } from '../connection/index.js';
import { HOSTING, howToCapWal } from './hosting.js';
import type { Names } from './names.js';
import { standbyProblem, type StandbySettings } from './preflight.js';
import { standbyWaits } from './standbys.js';

export interface Health {
  retainedWalBytes?: number;
  warnings: string[];
  /** The server has come to be in a state that makes reading harmful or futile. */
  problem?: SluiceError;
}

interface Readings extends StandbySettings {
  retained: number | null;
  uncapped: boolean;
  version: number;
  idleTimeout: string | null;
  awaitsStandbys: boolean | null;
}

const READINGS = `
  SELECT (SELECT (pg_current_wal_lsn() - restart_lsn)::float8 FROM pg_replication_slots
          WHERE slot_name = $1 AND NOT pg_is_in_recovery()) AS retained,
         current_setting('max_slot_wal_keep_size') = '-1' AS uncapped, current_setting('application_name') AS application,
         current_setting('synchronous_standby_names') AS "standbyNames", ${HOSTING} AS hosting,
         nullif(current_setting('idle_replication_slot_timeout', true), '0') AS "idleTimeout",
         current_setting('synchronized_standby_slots', true) <> '' AS "awaitsStandbys",
         current_setting('server_version_num')::int AS version`;

/** By major version, the first minor release that loses no changes of a table that joins a publication under writes. */
const SOUND_SINCE: Record<number, number> = { 14: 18, 15: 13, 16: 9, 17: 5 };

export async function healthOf(session: Session, names: Names): Promise<Health> {
  const readings = (await session.query<Readings>(READINGS, [names.slot]))[0]!;
  const [major, minor] = [Math.floor(readings.version / 10_000), readings.version % 10_000];
  const warnings: string[] = [];
  if (readings.uncapped) {
    warnings.push(
      "While no publisher runs, nothing limits the WAL that this flow's slot retains, so the server's disk can fill. " +
        howToCapWal(readings.hosting),
    );
  }
  if (readings.idleTimeout) {
    warnings.push(
      `The server invalidates a slot that is not read for ${readings.idleTimeout} (idle_replication_slot_timeout). ` +
        'A flow that is suspended, failing or between runs for longer needs a reload.',
    );
  }
  // A flow works around this fault in its own publication.
  if (names.given !== undefined && minor < (SOUND_SINCE[major] ?? 0)) {
    warnings.push(
      `PostgreSQL ${major}.${minor} can lose changes of a table that is added to a publication while it is written to. ` +
        `Update it to ${major}.${SOUND_SINCE[major]} or later.`,
    );
  }
  const waits = readings.awaitsStandbys ? await standbyWaits(session, names.slot) : { warnings: [] };
  return {
    retainedWalBytes: readings.retained ?? undefined,
    warnings: [...warnings, ...waits.warnings],
    problem: standbyProblem(readings) ?? waits.problem,
  };
}
