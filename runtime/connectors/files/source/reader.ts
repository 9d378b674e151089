import { setTimeout as sleep } from 'node:timers/promises';
import { Flaw } from '../../../formats/reading/records.js';
import type { FlowContext } from '../../../model/context.js';
import { Stalled } from '../../../model/errors.js';
import { groupBy } from '../../../model/lists.js';
import type { Batch, Feed, Reader } from '../../../model/source.js';
import { FileChanged } from './bytes.js';
import { type FileObject, isOrdered } from './columns.js';
import { Deliveries, deliveriesIdOf } from './deliveries.js';
import type { Arrival, Inbox } from './inbox.js';
import type { Due, Intake } from './intake.js';
import { idOf, type Taken } from './ledger.js';
import { LateFile, Merging, type Present } from './merging.js';
import { Replacing } from './replacing.js';
import { MAX_SHOWN, Tables } from './tables.js';

/** A version of a file that needs no further look. `at` is set if its rows were taken. */
interface Settled {
  version: string;
  at?: number;
}

/**
 * Reads each file twice: first to check all of it, so that a bad file publishes nothing, and then to stage it. The
 * ledger counts the rows staged, so that a file is resumed where it was left.
 */
export class FileReader implements Reader {
  readonly pollIntervalMs: number;
  private readonly tables: Tables;
  private readonly deliveries = new Map<FileObject, Deliveries>();
  private settled = new Map<string, Settled>();
  private staged: Promise<void> = Promise.resolve();

  constructor(
    private readonly context: FlowContext,
    private readonly inbox: Inbox,
    private readonly feed: Feed,
  ) {
    this.pollIntervalMs = inbox.isDirectory ? 1000 : 5000;
    this.tables = new Tables(context, inbox, feed);
  }

  async catchUp(): Promise<void> {
    const { tables } = this;
    const listed = await this.inbox.list(this.feed.signal);
    const versions = new Map(listed.map((arrival) => [idOf(arrival), arrival.file.version]));
    this.settled = new Map([...this.settled].filter(([id, { version }]) => versions.get(id) === version));
    for (const id of tables.problems.keys()) if (!this.settled.has(id)) tables.problems.delete(id);

    const due = await this.dueAmong(listed);
    const finished = await this.finishedAmong([...due.keys()]);
    const byObject = groupBy(listed, ({ object }) => object);
    for (const object of tables.objects) await this.takeFilesOf(object, byObject.get(object) ?? [], due, finished);
    await tables.declare();
    await this.staged;
    const warnings = [
      ...[...due.keys()]
        .filter((arrival) => !finished.has(arrival))
        .map(({ file }) => `${file.key.toWellFormed()} is still being written`),
      ...tables.objects
        .filter((object) => !byObject.has(object))
        .map(({ pattern }) => `No file in ${this.inbox.store.location} matches ${pattern}`),
    ];
    this.feed.report({ warnings: warnings.slice(0, MAX_SHOWN) });
  }

  async close(): Promise<void> {}

  /** The files that are not wholly taken as they are now, each with what the ledger has of it. */
  private async dueAmong(listed: Arrival[]): Promise<Map<Arrival, Taken | undefined>> {
    const unsettled = listed.filter((arrival) => !this.settled.has(idOf(arrival)));
    const unknown = this.tables.objects.filter((object) => !this.deliveries.has(object));
    const ledger = await this.feed.recall([...unsettled.map(idOf), ...unknown.map(deliveriesIdOf)]);
    for (const object of unknown)
      this.deliveries.set(
        object,
        new Deliveries(object, this.tables.shapeOf(object), ledger.get(deliveriesIdOf(object))),
      );
    const due = new Map<Arrival, Taken | undefined>();
    for (const arrival of unsettled) {
      const { object, file } = arrival;
      const stored = ledger.get(idOf(arrival)) as Taken | undefined;
      // Without a key, taking a file again would double its rows.
      const taken = !isOrdered(object) || stored?.shape === this.tables.shapeOf(object) ? stored : undefined;
      if (taken?.done && taken.version === file.version) this.settle(arrival, taken);
      // A file that is read again for a new shape keeps its place.
      else
        due.set(arrival, taken ?? (stored?.version === file.version ? { ...stored, rows: 0, done: false } : undefined));
    }
    return due;
  }

  private settle(arrival: Arrival, { version, rows, at }: Taken): void {
    const time = at ?? Math.min(+arrival.file.modifiedAt, Date.now());
    this.settled.set(idOf(arrival), { version, at: rows > 0 ? time : undefined });
  }

  /** Waits until the youngest file could have settled, and leaves out those that changed meanwhile or are still open. */
  private async finishedAmong(due: Arrival[]): Promise<Set<Arrival>> {
    const { inbox, feed } = this;
    if (due.length === 0 || !inbox.isDirectory) return new Set(due);
    const age = Math.max(Date.now() - +due.at(-1)!.file.modifiedAt, 0);
    await sleep(Math.max(inbox.settleMs - age, 0), undefined, { signal: feed.signal });
    const open = await inbox.beingWritten();
    const versions = new Map((await inbox.list(feed.signal)).map(({ file }) => [file.key, file.version]));
    return new Set(due.filter(({ file }) => versions.get(file.key) === file.version && !open.has(file.key)));
  }

  private async takeFilesOf(
    object: FileObject,
    listed: Arrival[],
    due: Map<Arrival, Taken | undefined>,
    finished: Set<Arrival>,
  ): Promise<void> {
    const deliveries = this.deliveries.get(object)!;
    deliveries.dropPlacesBut(listed);
    const ready: Due[] = [];
    for (const arrival of listed.filter((each) => due.has(each))) {
      const { key, version } = arrival.file;
      const taken = due.get(arrival);
      const at = (taken?.version === version ? taken.at : undefined) ?? deliveries.timeOf(arrival);
      if (finished.has(arrival)) ready.push({ ...arrival, key, at, taken });
      else if (!taken && isOrdered(object)) deliveries.keepPlace(arrival);
    }
    const { count } = deliveries;
    if (ready.length > 0) await this.takeAll(ready, this.intakeFor(object, listed), deliveries);
    // A bad file gets another look, since it no longer matters if a newer one has replaced the table.
    if (object.mode === 'Replace' && deliveries.count > count)
      for (const id of listed.map(idOf)) if (this.tables.problems.has(id)) this.settled.delete(id);
    const remember = deliveries.changes();
    if (Object.keys(remember).length > 0) await this.stage({ remember });
  }

  private intakeFor(object: FileObject, listed: Arrival[]): Intake {
    const { context, inbox, feed, tables, settled } = this;
    const around = { context, inbox, feed, tables, stage: (batch: Batch) => this.stage(batch) };
    const deliveries = this.deliveries.get(object)!;
    if (object.mode === 'Replace') return new Replacing(around, object, deliveries);
    const present = listed.flatMap((arrival): Present[] => {
      const at = settled.get(idOf(arrival))?.at;
      return at === undefined ? [] : [{ ...arrival, key: arrival.file.key, at }];
    });
    return new Merging(around, object, deliveries, present);
  }

  private async takeAll(due: Due[], intake: Intake, deliveries: Deliveries): Promise<void> {
    try {
      for (const file of intake.inOrder(due)) {
        const problem = await this.attempt(file, intake);
        if (!problem || !isOrdered(file.object)) continue;
        if (problem instanceof LateFile || !file.taken) deliveries.keepPlace(file, problem instanceof LateFile);
        // The others wait for a file that may be readable later, which spares comparing it with them.
        if (problem instanceof Stalled) return;
      }
    } finally {
      intake.close();
    }
  }

  /** Returns what kept the file from being taken. */
  private async attempt(due: Due, intake: Intake): Promise<Error | undefined> {
    try {
      this.settle(due, await intake.take(due));
      return undefined;
    } catch (error) {
      this.feed.signal.throwIfAborted();
      if (error instanceof FileChanged) return error;
      if (!(error instanceof Flaw || error instanceof Stalled)) throw error;
      // A flaw stays until the file changes. A file that may not be read is tried again.
      if (error instanceof Flaw) this.settled.set(idOf(due), { version: due.file.version });
      const name = due.key.toWellFormed();
      const place = error instanceof Flaw && error.line ? `${name}, line ${error.line}` : name;
      const reason = error instanceof Stalled ? error.reason : 'BadFile';
      const problem = new Stalled(reason, `${place}: ${error.message.toWellFormed()}`);
      this.tables.problems.set(idOf(due), { table: `${due.object.name} (${name})`, error: problem });
      return error;
    }
  }

  private async stage(batch: Batch): Promise<void> {
    await this.feed.ready();
    this.staged = this.feed.stage(batch);
  }
}
