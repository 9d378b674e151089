import { type SluiceError, Stalled, Transient } from '../../../model/errors.js';
import type { Session } from '../connection/index.js';

/** A standby that has confirmed nothing of this much WAL, or for this long, is holding the flow up. */
const FAR_BEHIND = `
  pg_current_wal_flush_lsn() - restart_lsn > 256 * 1024 * 1024 OR (pg_current_wal_flush_lsn() > restart_lsn AND EXISTS (
    SELECT FROM pg_stat_replication WHERE pid = active_pid AND greatest(flush_lag, now() - reply_time) > '30s'))`;

/** The setting holds back only failover slots. One that is still to be made will be such a slot. */
const AWAITED = `
  SELECT name, slot_type = 'physical' AND wal_status IS DISTINCT FROM 'lost' AS usable, active, ${FAR_BEHIND} AS behind
  FROM (SELECT coalesce(replace(found[1], '""', '"'), lower(found[2])) AS name
        FROM regexp_matches(current_setting('synchronized_standby_slots'), '"((?:[^"]|"")*)"|([^\\s,]+)', 'g') found) named
  LEFT JOIN pg_replication_slots ON slot_name = name
  WHERE NOT pg_is_in_recovery() AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND NOT failover)`;

interface Awaited {
  name: string;
  usable: boolean | null;
  active: boolean | null;
  behind: boolean | null;
}

/** From version 17, the server sends a failover slot only what the standbys in `synchronized_standby_slots` have. */
export async function standbyWaits(
  session: Session,
  slot: string,
): Promise<{ problem?: SluiceError; warnings: string[] }> {
  const awaited = await session.query<Awaited>(AWAITED, [slot]);
  const warnings = awaited
    .filter(({ behind }) => behind)
    .map(
      ({ name }) =>
        `The standby of slot ${name} is far behind, and synchronized_standby_slots makes this flow wait for it.`,
    );
  const absent = awaited.find(({ usable }) => !usable) ?? awaited.find(({ active }) => !active);
  if (!absent) return { warnings };
  const [Kind, state, fix] = absent.usable
    ? [Transient, 'has no standby connected', 'Start that standby']
    : [Stalled, 'is not a valid physical slot', 'Create it for its standby'];
  const message =
    `PostgreSQL sends no changes, since the slot ${absent.name} in synchronized_standby_slots ${state}. ` +
    `${fix}, or take it out of that setting and run: SELECT pg_reload_conf();`;
  return { problem: new Kind('AwaitingStandby', message), warnings };
}
