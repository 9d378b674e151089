import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { Session } from '../../../connections/postgres.js';
import { Transient } from '../../../errors.js';
import type { Feed, Reload, SourceTable } from '../../source.js';
import type { Refusal, TableChoice } from '../../tables.js';
import { fingerprint } from '../catalog.js';
import { drift, type Memo } from '../drift.js';
import { survey, type Surveyed } from '../survey.js';
import { capturable } from './preflight.js';
import type { Publication } from './publication.js';
import { stillOpen, type Writer, writersOf } from './transactions.js';

type LogMemo = Memo & { membership: number };

/** The tables that are in the publication, and those that match the flow but are not. */
export interface Alignment {
  members: Surveyed[];
  refused: Refusal[];
}

const WRITER_PATIENCE_MS = 1000;

/** Keeps the publication, and what the engine is told, in step with the catalog. */
export class CatalogWatch {
  /** The declared tables by OID. Replaced, never changed. */
  tables = new Map<number, Surveyed>();
  warnings: string[] = [];
  /** Since when some table has been waiting for a lock or for its writers. */
  waitingSince: number | undefined;

  /** The last declaration. Looking never waits for it, as the application must be protected while the outbox is full. */
  stored = Promise.resolve();

  private readonly inTurn = pLimit(1);
  /** By name, each table as it was last declared, even if it has been refused since. */
  private readonly latest: Map<string, SourceTable>;
  private declared: SourceTable[];
  private refusals: string | undefined;
  /** By membership: the transactions that had written to a table when it joined. */
  private readonly earlyWriters = new Map<number, Writer[]>();
  private watched: number[];
  private seen: string | undefined;
  private settled = true;

  constructor(
    private readonly session: Session,
    private readonly choice: TableChoice,
    private readonly publication: Publication,
    private readonly feed: Feed,
  ) {
    this.declared = feed.known;
    this.latest = new Map(feed.known.map((table) => [table.name, table]));
    this.watched = feed.known.map((table) => memoOf(table)?.oid ?? 0);
  }

  /** Acts on any DDL since the last look. */
  look(): Promise<void> {
    return this.inTurn(async () => {
      if (this.settled && this.seen === (await fingerprint(this.session, this.watched))) return;
      await this.declare(await this.align());
    });
  }

  /** When there is no slot yet, and every table is refused, it throws and leaves no publication. */
  async align(): Promise<Alignment> {
    this.seen = await fingerprint(this.session, this.watched);
    const { tables, refused, warnings, oids } = capturable(await survey(this.session, this.choice, this.declared));
    this.watched = oids;
    this.warnings = warnings;
    if (this.publication.oid === undefined && tables.length === 0 && refused[0]) {
      await this.publication.discard();
      await this.feed.declare({ tables: [], refused });
      throw refused[0].error;
    }

    const { memberships, settled } = await this.publication.align(tables.map(({ relation }) => relation));
    this.settled = settled;
    const members: Surveyed[] = [];
    for (const { table, relation } of tables) {
      const membership = memberships.get(relation.oid);
      if (membership === undefined) refused.push(waiting(table, 'a lock that DDL or a VACUUM holds'));
      else members.push({ relation, table: { ...table, memo: { ...memoOf(table), membership } } });
    }
    return { members, refused };
  }

  /** `writersEnded` holds when a slot was made since the alignment, as that waits for every open transaction. */
  async declare({ members, refused }: Alignment, { writersEnded = false } = {}): Promise<void> {
    const blockers = writersEnded ? new Map<Surveyed, Writer>() : await this.blockersOf(members);
    const wereDeclared = new Set(this.declared.map(({ name }) => name));
    const ready: Surveyed[] = [];
    const reloads: Reload[] = [];
    for (const member of members) {
      const { table, relation } = member;
      const blocker = blockers.get(member);
      if (blocker) {
        refused.push(
          waiting(table, `the open transaction of ${blocker.pid ? `process ${blocker.pid}` : 'a two-phase commit'}`),
        );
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
    const refusals = refused.map(({ error }) => error.message).join('\n');
    const same =
      tables.length === this.declared.length && tables.every((table, index) => table === this.declared[index]);
    const news = !same || refusals !== this.refusals;
    for (const table of tables) this.latest.set(table.name, table);
    this.declared = tables;
    this.refusals = refusals;
    this.tables = new Map(ready.map((member) => [member.relation.oid, member]));
    if (!news) return;
    this.stored = this.feed.declare({ tables, refused, reloads });
    this.stored.catch((error) => this.feed.fail(error));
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
    const writersOfMember = ({ table }: Surveyed): Writer[] | undefined =>
      this.earlyWriters.get(memoOf(table).membership);
    const oidsOf = ({ relation }: Surveyed): number[] => [relation, ...relation.partitions].map(({ oid }) => oid);

    const fresh = joining.filter((member) => !writersOfMember(member));
    const writers = fresh.length > 0 ? await writersOf(this.session, fresh.flatMap(oidsOf)) : [];
    for (const member of fresh) {
      const oids = new Set(oidsOf(member));
      this.earlyWriters.set(
        memoOf(member.table).membership,
        writers.filter(({ relation }) => oids.has(relation)),
      );
    }

    const xids = joining.flatMap((member) => writersOfMember(member)!.map(({ xid }) => xid));
    const open = new Set(await stillOpen(this.session, xids, writers.length > 0 ? WRITER_PATIENCE_MS : 0));
    // Before the minor releases of May 2025, decoding such a transaction could leave its table marked as unpublished.
    if (xids.some((xid) => !open.has(xid))) await this.publication.setOptions();

    const blockers = new Map<Surveyed, Writer>();
    for (const member of joining) {
      const left = writersOfMember(member)!.filter(({ xid }) => open.has(xid));
      if (left[0]) {
        blockers.set(member, left[0]);
        this.earlyWriters.set(memoOf(member.table).membership, left);
      } else this.earlyWriters.delete(memoOf(member.table).membership);
    }
    return blockers;
  }
}

function memoOf(table: SourceTable): LogMemo {
  return table.memo as LogMemo;
}

function waiting({ name }: SourceTable, cause: string): Refusal {
  return { table: name, error: new Transient('TableBusy', `${name} will be loaded after ${cause} has ended.`) };
}
