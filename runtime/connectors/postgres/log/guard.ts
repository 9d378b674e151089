import { beats } from '../../../model/beats.js';
import { Stalled } from '../../../model/errors.js';
import { slices } from '../../../model/lists.js';
import type { Session, Sessions } from '../connection/index.js';
import { partitionTree } from '../tables/catalog.js';
import { alterMembers, TABLES_PER_STATEMENT } from './own-publication.js';
import type { Poll } from './polling.js';
import { stateOf, type Table } from './publication.js';

const PATROL_MS = 500;
const LOCK_WAIT_MS = 600;
/** A server that refuses the login should not have to log that twice a second. */
const AFTER_REFUSAL_MS = 10_000;

/** The published tables that refuse updates and deletes. `waiting` holds while a lock keeps those from being tried. */
const KEYLESS = `${partitionTree(`
    SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
    WHERE pubname = $1 AND (pubupdate OR pubdelete)`)}
  SELECT root AS oid, nspname AS schema, top.relname AS name, bool_and(c.oid IN (
           SELECT relation FROM pg_locks
           WHERE mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock') AND locktype = 'relation'
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))) AS waiting
  FROM tree JOIN pg_class c USING (oid) JOIN pg_class top ON top.oid = root JOIN pg_namespace n ON n.oid = top.relnamespace
  WHERE c.relkind = 'r' AND CASE c.relreplident
    WHEN 'f' THEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)
    ELSE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
                       AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) END
  GROUP BY 1, 2, 3`;

type Keyless = Table & { waiting: boolean };

/**
 * PostgreSQL refuses updates and deletes on a published table that has no replica identity. The guard ends that for the
 * flow's own publication. It has a connection to itself, so that nothing else that the flow waits for holds it up.
 */
export class Guard {
  private inspection: Promise<void> | undefined;
  private notBefore = 0;
  /** The server's snapshot at the last clean inspection. It stays the same until some transaction ends. */
  private seen: string | undefined;

  constructor(
    private readonly sessions: Sessions,
    private readonly poll: Poll,
    private readonly publication: string,
    /** The flow was given a publication, so its own is at most a leftover. */
    private readonly isLeftover: boolean,
  ) {}

  /** Faults are left for the reader to report, which meets them too. */
  async inspect(signal: AbortSignal): Promise<void> {
    if (performance.now() < this.notBefore) return;
    this.inspection ??= this.protectIfChanged(signal)
      .catch((error: unknown) => {
        if (error instanceof Stalled) this.notBefore = performance.now() + AFTER_REFUSAL_MS;
      })
      .finally(() => (this.inspection = undefined));
    await this.inspection;
  }

  async patrol(signal: AbortSignal): Promise<void> {
    await this.inspect(signal);
    for await (const _ of beats(PATROL_MS, signal)) await this.inspect(signal);
  }

  private async protectIfChanged(signal: AbortSignal): Promise<void> {
    const { sessions } = this;
    const snapshot = await this.poll('pg_catalog.pg_current_snapshot()', (expression) =>
      sessions.use(signal, (session) => session.plainValue(expression)),
    );
    if (snapshot !== this.seen) await sessions.use(signal, (session) => this.protect(session, snapshot));
  }

  private async protect(session: Session, snapshot: string): Promise<void> {
    if (this.isLeftover && !(await stateOf(session, this.publication))) this.notBefore = Infinity;
    const keyless = await session.query<Keyless>(KEYLESS, [this.publication]);
    if (keyless.length === 0) this.seen = snapshot;
    const failing = keyless.filter(({ waiting }) => !waiting);
    for (const some of slices(failing, TABLES_PER_STATEMENT)) {
      if (!(await alterMembers(session, this.publication, 'DROP', some, LOCK_WAIT_MS))) return this.mute(session, some);
    }
  }

  /**
   * Stops publishing updates and deletes when a table cannot be taken out, as during CREATE INDEX CONCURRENTLY. It
   * needs no lock but affects every table. The reader then makes the publication anew and reloads them.
   */
  private async mute(session: Session, locked: Table[]): Promise<void> {
    const keyless = await session.query<Keyless>(KEYLESS, [this.publication]);
    if (!keyless.some(({ oid, waiting }) => !waiting && locked.some((table) => table.oid === oid))) return;
    await session.query(`ALTER PUBLICATION ${this.publication} SET (publish = 'insert')`);
  }
}
