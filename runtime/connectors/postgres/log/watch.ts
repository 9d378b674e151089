import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { Refusal } from '../../../kit/selection.js';
import { Transient } from '../../../model/errors.js';
import type { Feed, Reload, SourceTable } from '../../../model/source.js';
import type { TableChoice } from '../../../model/table-names.js';
import { shareThread } from '../../../model/turns.js';
import type { Session } from '../connection/index.js';
import { fingerprint } from '../tables/catalog.js';
import { drift } from '../tables/drift.js';
import type { Memo } from '../tables/memo.js';
import type { Surveyed } from '../tables/survey.js';
import type { Names } from './names.js';
import { dropPublication } from './own-publication.js';
import { surveyCapturable } from './preflight.js';
import { catalogsOfPublications, type Membership, type Publication, stateOf } from './publication.js';
import { stillOpen, type Writer, writersOf } from './transactions.js';

type LogMemo = Memo & { membership: Membership };

/** The tables that are in the publication, and those that match the flow but are not. */
export interface Alignment {
  members: Surveyed[];
  refused: Refusal[];
  unlisted: string[];
}

const WRITER_PATIENCE_MS = 1000;

/** Keeps the publication, and what the engine is told, in step with the catalog. */
export class CatalogWatch {
  /** The declared tables by OID. Replaced, never changed. */
  tables = new Map<number, Surveyed>();
  warnings: string[] = [];
  /** Since when some table has been waiting for a lock or for its writers. */
  waitingSince: number | undefined;
  /** The version of the publication that the slot is read with. */
  publicationVersion: string | undefined;

  /** Resolves once the last declaration is stored. `look` never awaits it, so a full outbox cannot hold it up. */
  stored = Promise.resolve();

  private readonly inTurn = pLimit(1);
  /** By name, each table as it was last declared, even if it has been refused since. */
  private readonly latest: Map<string, SourceTable>;
  private declared: SourceTable[];
  /** The refused and unlisted tables of the last declaration, as text to compare. */
  private others: string | undefined;
  /** By OID and membership: the transactions that had written to a table when it joined. */
  private readonly earlyWriters = new Map<string, Writer[]>();
  private watched: number[];
  private seen: string | undefined;
  private settled = true;

  constructor(
    private readonly session: Session,
    private readonly choice: TableChoice,
    private readonly names: Names,
    private readonly publication: Publication,
    private readonly feed: Feed,
  ) {
    this.declared = feed.known;
    this.latest = new Map(feed.known.map((table) => [table.name, table]));
    this.watched = feed.known.map((table) => memoOf(table)?.oid ?? 0);
  }

  /** Says whether the publication is still the one that a checkpoint was read with. Throws `PositionLost`. */
  async resume(stored: string | number): Promise<boolean> {
    this.publicationVersion = await this.publication.continuing(stored);
    return this.publicationVersion !== undefined;
  }

  /** Acts on any DDL since the last look. */
  look(): Promise<void> {
    return this.inTurn(async () => {
      if (this.settled && this.seen === (await this.fingerprint())) return;
      await this.declare(await this.align());
    });
  }

  async align(): Promise<Alignment> {
    this.seen = await this.fingerprint();
    const version = this.publicationVersion;
    if (version !== undefined && !(await this.publication.continuing(version))) throw altered();
    const found = await surveyCapturable(this.session, this.choice, this.declared, this.publication);
    const { tables, refused } = found;
    this.watched = found.oids;
    this.warnings = found.warnings;
    if (version === undefined) await this.preparePublication(tables.length === 0 ? refused : []);

    const { memberships, settled } = await this.publication.align(tables.map(({ relation }) => relation));
    this.settled = settled;
    const members: Surveyed[] = [];
    for (const { table, relation } of tables) {
      const membership = memberships.get(relation.oid);
      if (membership === undefined) refused.push(waiting(table, 'a lock that DDL or a VACUUM holds'));
      else members.push({ relation, table: { ...table, memo: { ...memoOf(table), membership } } });
    }
    return { members, refused, unlisted: found.unlisted };
  }

  /** `writersEnded` holds when a slot was made since the alignment, as that waits for every open transaction. */
  async declare({ members, refused, unlisted }: Alignment, { writersEnded = false } = {}): Promise<void> {
    const blockers = writersEnded ? new Map<Surveyed, Writer>() : await this.blockersOf(members);
    const wereDeclared = new Set(this.declared.map(({ name }) => name));
    const ready: Surveyed[] = [];
    const reloads: Reload[] = [];
    for (const member of members) {
      await shareThread();
      const { table, relation } = member;
      const blocker = blockers.get(member);
      if (blocker) {
        const holder = blocker.pid ? `process ${blocker.pid}` : 'a two-phase commit';
        refused.push(waiting(table, `the open transaction of ${holder}`));
        continue;
      }
      const before = this.latest.get(table.name);
      const reload = before && (await this.reloadOf(before, member, wereDeclared.has(table.name)));
      if (reload) reloads.push(reload);
      ready.push({ relation, table: before && isDeepStrictEqual(before, table) ? before : table });
    }
    this.settled &&= blockers.size === 0;
    this.waitingSince = this.settled ? undefined : (this.waitingSince ?? performance.now());

    const tables = ready.map(({ table }) => table);
    const others = [...refused.map(({ error }) => error.message), ...unlisted].join('\n');
    const same =
      tables.length === this.declared.length && tables.every((table, index) => table === this.declared[index]);
    const hasChanged = !same || others !== this.others;
    for (const table of tables) this.latest.set(table.name, table);
    this.declared = tables;
    this.others = others;
    this.tables = new Map(ready.map((member) => [member.relation.oid, member]));
    if (!hasChanged) return;
    this.stored = this.feed.declare({ tables, refused, unlisted, reloads });
    this.stored.catch((error) => this.feed.fail(error));
  }

  private fingerprint(): Promise<string> {
    return fingerprint(this.session, this.watched, catalogsOfPublications(this.names.version));
  }

  /** For a slot that is yet to be made. If every table is refused, it throws and leaves no publication of ours. */
  private async preparePublication(allRefused: Refusal[]): Promise<void> {
    const { session, names } = this;
    if (allRefused[0]) {
      await dropPublication(session, names.own);
      await this.feed.declare({ tables: [], refused: allRefused });
      throw allRefused[0].error;
    }
    await this.publication.prepare();
    const state = await stateOf(session, names.given ?? names.own);
    if (!state?.everyOperation) throw altered();
    this.publicationVersion = state.version;
  }

  private async reloadOf(before: SourceTable, now: Surveyed, wasDeclared: boolean): Promise<Reload | undefined> {
    const reload = await drift(this.session, before, now);
    if (reload?.gap || (wasDeclared && !this.isJoining(now))) return reload;
    const { name } = now.table;
    return { table: name, reason: 'LeftPublication', message: `${name} was not captured for a while.`, gap: true };
  }

  private isJoining({ table }: Surveyed): boolean {
    const before = this.latest.get(table.name);
    return !before || memoOf(before)?.membership !== memoOf(table).membership;
  }

  /** What a transaction wrote before its table joined is not in the stream, so the load must wait to see it. */
  private async blockersOf(members: Surveyed[]): Promise<Map<Surveyed, Writer>> {
    const joining = members.filter((member) => this.isJoining(member));
    const idOf = ({ table, relation }: Surveyed): string => `${relation.oid} ${memoOf(table).membership}`;
    const writersOfMember = (member: Surveyed): Writer[] | undefined => this.earlyWriters.get(idOf(member));
    const oidsOf = ({ relation }: Surveyed): number[] => [relation, ...relation.partitions].map(({ oid }) => oid);

    const fresh = joining.filter((member) => !writersOfMember(member));
    const writers = fresh.length > 0 ? await writersOf(this.session, fresh.flatMap(oidsOf)) : [];
    for (const member of fresh) {
      const oids = new Set(oidsOf(member));
      const early = writers.filter(({ relation }) => oids.has(relation));
      this.earlyWriters.set(idOf(member), early);
    }

    const xids = joining.flatMap((member) => writersOfMember(member)!.map(({ xid }) => xid));
    const open = new Set(await stillOpen(this.session, xids, writers.length > 0 ? WRITER_PATIENCE_MS : 0));
    // Before the minor releases of May 2025, decoding such a transaction could leave its table marked as unpublished.
    if (xids.some((xid) => !open.has(xid))) await this.publication.refresh();

    const blockers = new Map<Surveyed, Writer>();
    for (const member of joining) {
      const left = writersOfMember(member)!.filter(({ xid }) => open.has(xid));
      if (left[0]) {
        blockers.set(member, left[0]);
        this.earlyWriters.set(idOf(member), left);
      } else this.earlyWriters.delete(idOf(member));
    }
    return blockers;
  }
}

function memoOf(table: SourceTable): LogMemo {
  return table.memo as LogMemo;
}

function altered(): Transient {
  return new Transient('PublicationChanged', 'The publication was altered, so its tables will be read again.');
}

function waiting({ name }: SourceTable, cause: string): Refusal {
  return { table: name, error: new Transient('TableBusy', `${name} will be loaded after ${cause} has ended.`) };
}
