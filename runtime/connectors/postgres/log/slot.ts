import { Transient } from '../../../model/errors.js';
import type { Feed } from '../../../model/source.js';
import { type Session, sqlState } from '../connection/index.js';
import { rewound, type Witness } from './history.js';
import { type Names, positionLost } from './names.js';
import { parseLsn, type Position } from './progress.js';

/** What a position in the log is relative to. */
export type Lineage = { system: string; timeline: number; publication: string | number; slot: string };
export type Checkpoint = Lineage & Position & { last?: Witness };

export interface ServerIdentity {
  system: string;
  timeline: number;
  lsn: string;
  /** Of the backend that will send the stream. */
  pid: number;
  senderTimeoutMs: number;
}

/** Stored before the slot is made, so that a slot without any checkpoint can only mean a lost store. */
const CREATING = 'creating';

interface SlotState {
  active: boolean;
  lost: boolean;
  confirmed: string | null;
  /** Servers before version 17 do not tell. */
  invalidation: string | null;
}

const INVALIDATIONS: Record<string, string> = {
  wal_removed: ': it kept more WAL than max_slot_wal_keep_size allows',
  idle_timeout: ': it was not read for longer than idle_replication_slot_timeout allows',
  rows_removed:
    ': while this server was a standby, its primary removed rows that the slot needed. Set hot_standby_feedback',
  wal_level_insufficient: ": while this server was a standby, its primary's wal_level was not logical",
};

const OLDEST_WRITER = `
  SELECT name FROM (
    SELECT format('process %s (role %s, database %s)', pid, usename, datname) AS name, backend_xid AS xid
    FROM pg_stat_activity WHERE backend_xid IS NOT NULL
    UNION ALL SELECT format('prepared transaction %L', gid), transaction FROM pg_prepared_xacts) writers
  ORDER BY age(xid) DESC LIMIT 1`;

export async function identify(replication: Session): Promise<ServerIdentity> {
  const [system, timeline, lsn] = (await replication.textRows('IDENTIFY_SYSTEM'))[0]!;
  const [sender] = await replication.query<Pick<ServerIdentity, 'pid' | 'senderTimeoutMs'>>(`
    SELECT pg_backend_pid() AS pid,
           (extract(epoch FROM current_setting('wal_sender_timeout')::interval) * 1000)::int AS "senderTimeoutMs"`);
  return { system: system!, timeline: Number(timeline), lsn: lsn!, ...sender! };
}

export class Slot {
  private readonly name: string;

  constructor(
    private readonly session: Session,
    private readonly names: Names,
  ) {
    this.name = names.slot;
  }

  /** Frees the slot and gives where to resume, or undefined if a slot must be made. Throws `PositionLost`. */
  async claim(feed: Feed, replication: Session, server: ServerIdentity): Promise<Checkpoint | undefined> {
    if (feed.checkpoint === CREATING || feed.afresh) return undefined;
    if (feed.checkpoint === undefined) {
      if (!(await this.state())) return undefined;
      throw positionLost(
        this.names,
        'StoreLost',
        `The slot ${this.name} exists, but this store has no position for it: ` +
          'the store was lost, or another publisher runs a flow of this name.',
      );
    }
    const checkpoint = feed.checkpoint as Checkpoint;
    await this.checkLineage(checkpoint, server, replication);
    // Check first, so as not to evict another store's reader. Check again, as the old backend may have confirmed more.
    if (await this.checkUsable(checkpoint)) {
      await evict(this.session, this.name);
      await this.checkUsable(checkpoint);
    }
    return { ...checkpoint, timeline: server.timeline };
  }

  async confirmed(): Promise<bigint> {
    return parseLsn((await this.state())?.confirmed ?? '0/0');
  }

  /** Gives up the position, and drops any slot of this name. */
  async abandon(feed: Feed): Promise<void> {
    await feed.stage({ checkpoint: CREATING });
    await dropSlot(this.session, this.name);
  }

  /** Replaces any slot of this name, and stores its position. */
  async create(feed: Feed, lineage: Lineage): Promise<Checkpoint> {
    await this.abandon(feed);
    const failover = this.names.version >= 17 ? ', failover => true' : '';
    try {
      const [slot] = await this.session.query<{ lsn: string }>(`
        SET LOCAL lock_timeout = '5s';
        SELECT lsn FROM pg_create_logical_replication_slot('${this.name}', 'pgoutput'${failover})`);
      const checkpoint = { ...lineage, lsn: slot!.lsn };
      const reloads = feed.known.map(({ name }) => ({
        table: name,
        reason: 'SlotReplaced',
        message: `${name}: changes from before the new slot were not read.`,
        gap: true,
      }));
      await feed.stage({ checkpoint, reloads });
      return checkpoint;
    } catch (error) {
      if (sqlState(error) !== '55P03') throw error;
      const [writer] = await this.session.query<{ name: string }>(OLDEST_WRITER);
      const blocker = writer ? `The oldest is ${writer.name}.` : 'They have ended now.';
      throw new Transient('SlotCreationBlocked', `A slot can be made only once open transactions end. ${blocker}`);
    }
  }

  private async checkLineage(checkpoint: Checkpoint, server: ServerIdentity, replication: Session): Promise<void> {
    if (checkpoint.system !== server.system || checkpoint.slot !== this.name) {
      throw positionLost(
        this.names,
        'ServerReplaced',
        'This is not the database that the flow has read so far. If that one still runs, it keeps WAL until you run there: ' +
          `SELECT pg_drop_replication_slot('${checkpoint.slot}'); DROP PUBLICATION IF EXISTS ${this.names.own};`,
      );
    }
    const end =
      checkpoint.timeline === server.timeline ? server.lsn : await forkOf(checkpoint.timeline, server, replication);
    const read = [checkpoint.lsn, checkpoint.partial?.commit, checkpoint.last?.commit];
    if (end === undefined || read.some((lsn) => lsn !== undefined && parseLsn(end) < parseLsn(lsn))) {
      throw rewound(this.names);
    }
  }

  /** Throws `PositionLost` if the slot cannot be read from the checkpoint. True if some backend holds it. */
  private async checkUsable({ lsn }: Checkpoint): Promise<boolean> {
    const slot = await this.state();
    if (!slot) throw positionLost(this.names, 'SlotLost', `The slot ${this.name} is gone, with the changes it held.`);
    if (slot.lost || slot.invalidation) {
      const cause = slot.invalidation
        ? ` (${slot.invalidation})${INVALIDATIONS[slot.invalidation] ?? ''}`
        : ', as it does when a slot passes max_slot_wal_keep_size';
      throw positionLost(this.names, 'SlotInvalidated', `The server invalidated the slot ${this.name}${cause}.`);
    }
    if (slot.confirmed === null || parseLsn(slot.confirmed) > parseLsn(lsn)) {
      throw positionLost(
        this.names,
        'SlotAhead',
        `The slot ${this.name} is ahead of this store: the store was restored, or something else has read the slot.`,
      );
    }
    return slot.active;
  }

  private async state(): Promise<SlotState | undefined> {
    const sql = `SELECT active, wal_status = 'lost' AS lost, confirmed_flush_lsn AS confirmed,
                        to_jsonb(slot) ->> 'invalidation_reason' AS invalidation
                 FROM pg_replication_slots slot WHERE slot_name = $1`;
    return (await this.session.query<never>(sql, [this.name]))[0];
  }
}

export async function dropSlot(session: Session, name: string): Promise<void> {
  await evict(session, name);
  const sql = 'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1';
  await session.query(sql, [name]);
}

/** The backend of a reader that died or froze holds the slot until the server notices. */
async function evict(session: Session, name: string): Promise<void> {
  const sql = 'SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots WHERE slot_name = $1';
  await session.query(sql, [name]);
}

/** Where the server's history leaves an earlier timeline. */
async function forkOf(timeline: number, server: ServerIdentity, replication: Session): Promise<string | undefined> {
  if (timeline > server.timeline) return undefined;
  const [, history] = (await replication.textRows(`TIMELINE_HISTORY ${server.timeline}`))[0]!;
  return new RegExp(`^${timeline}\\t(\\S+)`, 'm').exec(history!)?.[1];
}
