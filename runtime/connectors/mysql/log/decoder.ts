import { LogDamaged } from '../../../formats/mysql/images.js';
import type { Arrears } from './arrears.js';
import type { Changes } from './changes.js';
import { announcesChecksums, bodyOf, Event, eventsWithin, INERT_EVENTS, queryOf, typeOf, verified } from './events.js';
import { beginningOf } from './gtids.js';
import type { Branch, Prepared } from './prepared.js';
import type { Progress } from './progress.js';
import { Slicer } from './slicer.js';
import { effectOf } from './statements.js';
import { ROWS_EVENTS } from './table-map.js';
import type { Cause, Watch } from './watch.js';

/** The server writes these itself, always in this form. */
const CONTROL =
  /^(?:(BEGIN|COMMIT|ROLLBACK)$|(ROLLBACK TO|SAVEPOINT|RELEASE SAVEPOINT) |(XA (?:START|END|COMMIT|ROLLBACK)) (X'\w*',X'\w*',\d+))/;
const CONTROL_BYTES = 400;

const BEGINNINGS = new Set<number>([Event.MariaGtid, Event.Gtid, Event.AnonymousGtid, Event.TaggedGtid]);

const STATEMENT: Cause = {
  reason: 'StatementLogged',
  message: 'A session has logged a statement in place of its rows. Every session needs binlog_format = ROW.',
};
const PREPARED: Cause = {
  reason: 'XaCommitted',
  message:
    'An XA transaction was committed whose rows were too many to hold, or were logged before the flow last started.',
};

interface Transaction {
  micros: number;
  /** It goes on after its first statement. */
  isOpen?: boolean;
  tables: Set<string>;
  xa?: Branch & { id?: string; isOpaque?: boolean };
}

export interface DecoderParts {
  progress: Progress;
  watch: Watch;
  arrears: Arrears;
  prepared: Prepared;
  changes: Changes;
}

/** Follows the transactions in the stream of events. Each event is acted on, is known to change no row, or opens a gap. */
export class Decoder {
  private readonly slicer: Slicer;
  /** As we asked for, until a file says what it has. */
  private hasChecksums = true;
  private transaction?: Transaction;
  private hasEnded = false;

  constructor(private readonly parts: DecoderParts) {
    this.slicer = new Slicer(parts.watch, parts.arrears, parts.changes);
  }

  get inTransaction(): boolean {
    return this.transaction !== undefined;
  }

  /** Takes one event of the stream. It yields whenever the gathered changes must be staged before it goes on. */
  *read(sent: Buffer, isCut = false): Generator<void> {
    const { progress, watch } = this.parts;
    const type = typeOf(sent);
    if (type === Event.Format) this.hasChecksums = announcesChecksums(sent);
    const event = isCut ? sent : verified(sent, this.hasChecksums);
    if (type === Event.Heartbeat) {
      if (!this.transaction) progress.beat(event);
    } else if (type === Event.Rotate) {
      this.abandon();
      progress.rotate(event);
    } else if (type === Event.Format) {
      progress.beginFile(event);
      progress.pass(event);
    } else {
      if (!progress.place) throw new LogDamaged('comes before the beginning of its file');
      const begins = BEGINNINGS.has(type);
      if (begins) this.begin(event);
      if (this.transaction) progress.advance(event);
      if (!begins) yield* this.apply(event, isCut);
      if (this.hasEnded) this.end();
      else if (!this.transaction) progress.pass(event);
    }
    if (!this.transaction && progress.place) watch.pass(progress.place);
  }

  private begin(event: Buffer): void {
    this.abandon();
    const { gtid, micros, isOpen, isXa } = beginningOf(event);
    this.transaction = { micros, isOpen, tables: new Set() };
    if (isXa) this.beginXa();
    this.parts.progress.begin(gtid);
  }

  private *apply(event: Buffer, isCut = false): Generator<void> {
    const type = typeOf(event);
    if (type === Event.TableMap || ROWS_EVENTS.has(type)) {
      this.takeRows(event, isCut);
      if (this.parts.changes.isFull) yield;
    } else if (isCut && !INERT_EVENTS.has(type)) {
      this.tooLarge();
      this.hasEnded = this.transaction !== undefined && !this.transaction.isOpen;
    } else if (type === Event.Query || type === Event.CompressedQuery) {
      yield* this.query(event);
    } else if (type === Event.CompressedTransaction) {
      for (const inner of eventsWithin(event)) {
        if (inner && typeOf(inner) === type) throw new LogDamaged('is compressed twice');
        if (inner) yield* this.apply(inner);
        else this.tooLarge();
      }
      this.hasEnded = true;
    } else if (type === Event.XaPrepare) {
      yield* this.prepare(bodyOf(event).number(1) !== 0);
    } else {
      this.other(type);
    }
  }

  private other(type: number): void {
    if (type === Event.Commit) {
      this.hasEnded = true;
    } else if (type === Event.LoadData) {
      this.written();
    } else if (type === Event.Incident) {
      this.doubtAll({
        reason: 'LogIncident',
        message: 'The server has noted in its binary log that changes are missing.',
      });
      this.hasEnded = this.transaction !== undefined && !this.transaction.isOpen;
    } else if (!INERT_EVENTS.has(type)) {
      this.doubtAll({
        reason: 'UnknownEvent',
        message: `The binary log has an event of type ${type}, which Sluice cannot read.`,
      });
    }
  }

  private takeRows(event: Buffer, isCut: boolean): void {
    const { tables, xa, micros } = this.current;
    const kind = ROWS_EVENTS.get(typeOf(event));
    if (!kind) tables.add(this.slicer.map(event));
    if (xa && isCut) this.parts.prepared.forgetEvents(xa);
    else if (xa) this.parts.prepared.hold(xa, event);
    else if (kind && this.parts.progress.countRows()) this.slicer.rows(event, kind, micros, isCut);
  }

  private *query(event: Buffer): Generator<void> {
    const { database, text } = queryOf(event);
    const [, ...parts] = CONTROL.exec(text?.toString('latin1', 0, CONTROL_BYTES) ?? '') ?? [];
    const [control, xid = ''] = parts.filter(Boolean);
    const transaction = this.current;
    if (control === 'BEGIN') transaction.isOpen = true;
    else if (control === 'XA START') this.beginXa();
    else if (control === 'XA END') this.branch.id = xid;
    else if (control === 'XA COMMIT') yield* this.commit(this.parts.prepared.take(xid));
    else if (control === 'XA ROLLBACK') this.parts.prepared.take(xid);
    else if (control === 'ROLLBACK' || control === 'ROLLBACK TO') this.undo();
    else if (!text) this.tooLarge();
    else if (!control) this.statement(text, database);
    this.hasEnded = !transaction.isOpen || /^(XA )?(COMMIT|ROLLBACK)$/.test(control ?? '');
  }

  private statement(text: Buffer, database: string): void {
    const effect = effectOf(text, database);
    if (effect.kind === 'Tables') this.parts.watch.altered(effect.tables);
    else if (effect.kind === 'Catalog') this.parts.watch.isDue = true;
    else if (effect.kind === 'Unknown')
      this.doubtAll({
        reason: 'UnknownStatement',
        message: 'The binary log has a statement whose effect Sluice cannot tell.',
      });
    else if (effect.kind === 'Writes') this.written();
  }

  private written(): void {
    const { watch, arrears } = this.parts;
    if (this.current.xa) this.current.xa.isOpaque = true;
    for (const table of watch.known) arrears.add(table, STATEMENT);
    watch.isDue = true;
  }

  private beginXa(): void {
    const { tables } = this.current;
    Object.assign(this.current, { isOpen: true, xa: { tables, events: [], bytes: 0 } });
  }

  private *prepare(isOnePhase: boolean): Generator<void> {
    const { branch } = this;
    this.current.xa = undefined;
    if (isOnePhase) yield* this.commit(branch.isOpaque ? undefined : branch);
    else if (branch.id !== undefined && !branch.isOpaque) this.parts.prepared.add(branch.id, branch);
    this.hasEnded = true;
  }

  private *commit(branch: Branch | undefined): Generator<void> {
    const { watch, arrears, changes } = this.parts;
    if (!branch) for (const table of watch.known) arrears.add(table, PREPARED);
    else if (!branch.events) for (const name of branch.tables) this.slicer.missed(name, PREPARED);
    for (const event of branch?.events ?? []) {
      const kind = ROWS_EVENTS.get(typeOf(event));
      if (kind) this.slicer.rows(event, kind, this.current.micros, false);
      else this.slicer.map(event);
      if (changes.isFull) yield;
    }
  }

  /** A transaction that is rolled back is logged only if it also did something that cannot be undone. */
  private undo(): void {
    const { xa, tables } = this.current;
    if (xa) this.parts.prepared.forgetEvents(xa);
    else for (const name of tables) this.slicer.undone(name);
  }

  /** The log goes on without the end of a transaction, as after a crash. */
  private abandon(): void {
    if (!this.transaction) return;
    this.undo();
    this.end();
  }

  private end(): void {
    this.parts.progress.end(this.current.micros);
    this.slicer.endTransaction();
    this.transaction = undefined;
    this.hasEnded = false;
  }

  private tooLarge(): void {
    this.doubtAll({ reason: 'EventTooLarge', message: 'An event of the binary log is too large to read.' });
  }

  private doubtAll(cause: Cause): void {
    const { watch } = this.parts;
    if (this.transaction?.xa) this.transaction.xa.isOpaque = true;
    for (const table of watch.known) watch.doubt(table, cause);
    watch.isDue = true;
  }

  private get current(): Transaction {
    if (!this.transaction) throw new LogDamaged('belongs to no transaction');
    return this.transaction;
  }

  private get branch(): NonNullable<Transaction['xa']> {
    if (!this.current.xa) throw new LogDamaged('belongs to no XA transaction');
    return this.current.xa;
  }
}
