import { isDeepStrictEqual } from 'node:util';
import { Packer } from '../../../formats/decode/packed.js';
import { Flaw } from '../../../formats/reading/records.js';
import { Stalled } from '../../../model/errors.js';
import type { Batch, SourceTable, ValueRows } from '../../../model/source.js';
import type { FileBytes } from './bytes.js';
import { type FileObject, isOrdered } from './columns.js';
import type { Content } from './content.js';
import type { Deliveries, Delivery } from './deliveries.js';
import type { Cells } from './fitting.js';
import { type Resumption, resumptionOf } from './growth.js';
import type { Arrival } from './inbox.js';
import type { Due, Intake, Surroundings } from './intake.js';
import { keyReader, Keys } from './keys.js';
import { idOf, sizeOf, type Taken } from './ledger.js';
import type { Surveyed } from './tables.js';

/** About how much text is staged at a time. */
const STAGED_LENGTH = 1_200_000;

/** A file that is as it was taken. */
export type Present = Arrival & Delivery;

/** A late file whose rows cannot be told from those that newer files have replaced. */
export class LateFile extends Stalled {}

const valuesOf = (table: SourceTable, rows: Cells[], deletes?: number[]): ValueRows => ({
  format: 'values',
  table,
  count: rows.length,
  rows,
  deletes,
});

/** Publishes the rows of every file, so that each key gets the row of the newest file that has it. */
export class Merging implements Intake {
  /** The keys of the `masking` files, which are newer than the late file that is being taken. */
  private newerKeys?: Keys;
  private readonly masking = new Set<Present>();
  private newest?: Delivery;

  constructor(
    private readonly around: Surroundings,
    private readonly object: FileObject,
    private readonly deliveries: Deliveries,
    private readonly present: Present[],
  ) {
    this.newest = [...present, ...deliveries.recent].sort(deliveries.compare).at(-1);
  }

  /** Oldest first. But late files follow, newest first, so that the keys to leave out of them only add up. */
  inOrder(due: Due[]): Due[] {
    const sorted = due.toSorted(this.deliveries.compare);
    return [...sorted.filter((file) => !this.isLate(file)), ...sorted.filter((file) => this.isLate(file)).reverse()];
  }

  async take(due: Due): Promise<Taken> {
    const { inbox, feed } = this.around;
    const { file, taken } = due;
    const bytes = await inbox.bytesOf(file, feed.signal, sizeOf(taken));
    const isTouched = taken?.done && (sizeOf(taken) ?? file.size) === file.size && (await bytes.hash()) === taken.hash;
    const entry = isTouched ? { ...taken, version: file.version } : await this.merge(due, bytes);
    if (isTouched) await this.around.stage({ remember: { [idOf(due)]: entry } });
    if (entry.rows > 0) this.present.push({ ...due, at: entry.at ?? due.at });
    return entry;
  }

  close(): void {
    this.newerKeys?.close();
  }

  private isLate(file: Delivery): boolean {
    return isOrdered(this.object) && this.newest !== undefined && this.deliveries.isOlder(file, this.newest);
  }

  private async merge(due: Due, bytes: FileBytes): Promise<Taken> {
    const { object, around, deliveries } = this;
    const { file, taken } = due;
    const isLate = this.isLate(due);
    if (isLate) this.assertComparable(due);
    const surveyed = await around.tables.survey(object, bytes);
    const rows = surveyed.content.count;
    const resumed =
      taken?.rows && object.format !== 'Document' ? await resumptionOf(surveyed.content, taken) : undefined;
    const at = isLate ? due.at : deliveries.timeForNewest(due, this.newest);
    const shape = around.tables.shapeOf(object);
    const entry = { version: file.version, hash: await bytes.hash(), size: file.size, shape, at, rows, done: true };
    if (rows <= (resumed?.from ?? 0)) {
      entry.at = (resumed && taken!.at) ?? at;
      await around.stage({ remember: { [idOf(due)]: entry } });
    } else {
      await around.tables.adopt(surveyed.table);
      await this.stageRows(due, surveyed, entry, resumed);
      if (!isLate) this.newest = { key: due.key, at };
    }
    return entry;
  }

  /** `entry` is what the ledger holds once all are staged. */
  private async stageRows(due: Due, surveyed: Surveyed, entry: Required<Taken>, resumed?: Resumption): Promise<void> {
    const { deliveries } = this;
    const { content, table } = surveyed;
    const newerKeys = this.isLate(due) ? await this.keysNewerThan(due) : undefined;
    const packer = new Packer();
    const from = resumed?.from ?? 0;
    let doubtful = resumed?.doubtful;
    let delivery = isOrdered(this.object) ? { key: due.key, at: entry.at } : undefined;
    let mending: Batch = {};
    let read = 0;
    // A document is read whole, so not while another is still being staged.
    await this.around.feed.ready();
    for await (const batch of content.batches()) {
      const fresh = batch.slice(Math.max(from - read, 0));
      read += batch.length;
      if (doubtful && fresh.length > 0) {
        if (isDeepStrictEqual(doubtful, fresh[0])) fresh.shift();
        else mending = await this.takeBack(due, surveyed, doubtful, from);
        doubtful = undefined;
      }
      packer.add(newerKeys ? newerKeys.without(fresh, content.columns) : fresh);
      if (packer.size < STAGED_LENGTH && read < content.count) continue;
      if (delivery) deliveries.add(delivery, resumed && { key: due.key, at: due.taken!.at });
      await this.around.stage({
        rows: [...(mending.rows ?? []), { ...packer.take(), table }],
        reloads: mending.reloads,
        remember: { [idOf(due)]: { ...entry, rows: read, done: read === content.count }, ...deliveries.changes() },
        // The time of a file is rounded to the nearest millisecond, and ours is rounded down.
        writtenAt: +due.file.modifiedAt - 1,
      });
      [mending, delivery] = [{}, undefined];
    }
  }

  private async reread({ file }: Arrival): Promise<Surveyed> {
    const { inbox, feed, tables } = this.around;
    try {
      return await tables.survey(this.object, await inbox.bytesOf(file, feed.signal));
    } catch (error) {
      if (!(error instanceof Flaw)) throw error;
      throw new Flaw(undefined, `it must be compared with ${file.key}, in which ${error.message}`);
    }
  }

  /** Throws unless every newer file is still there as it was taken. */
  private assertComparable(late: Due): void {
    const { deliveries, present, object } = this;
    const isPresent = (one: Delivery): boolean => present.some(({ key, at }) => key === one.key && at === one.at);
    const lost = deliveries.recent.find((other) => deliveries.isOlder(late, other) && !isPresent(other));
    if (lost === undefined) return;
    const fix = object.orderBy === 'Name' ? 'give it a name that sorts last' : 'touch it';
    throw new LateFile(
      'LateFile',
      `it is older than ${lost.key}, which was taken and has since changed or gone, so it may overwrite newer rows. ` +
        `Remove it or, to publish all its rows, ${fix}`,
    );
  }

  private async keysNewerThan(late: Due): Promise<Keys> {
    const { deliveries, present, object } = this;
    const keys = (this.newerKeys ??= new Keys(object));
    for (const newer of present) {
      if (this.masking.has(newer) || deliveries.compare(late, newer) >= 0) continue;
      await keys.add((await this.reread(newer)).content);
      this.masking.add(newer);
    }
    this.around.context.log.info(
      { file: late.key.toWellFormed() },
      'This file is late, so the keys that newer files have are left out',
    );
    return keys;
  }

  /** Undoes a row that was published cut short. Its key gets the row that it had before, or is deleted. */
  private async takeBack(due: Due, { content, table }: Surveyed, short: Cells, index: number): Promise<Batch> {
    const { object, deliveries } = this;
    const gap = (advice: string): Batch['reloads'] => {
      const cause = `${due.key.toWellFormed()} was taken while it was being written, so its row ${index + 1} was published cut short.`;
      const message = `${cause} ${advice}, then run: sluice reset ${this.around.context.flow.metadata.name}`;
      return [{ table: object.name, reason: 'RowCutShort', message, gap: true }];
    };
    if (!object.key?.length || short.length === 0) return { reloads: gap('Remove the short one from the destination') };

    const key = keyReader(object, content.columns)(short);
    const own = await this.lastRowWith(content, key);
    // A row that is about to be published replaces the short one.
    if (own && own.index >= index) return {};
    const earlier = { ...due, at: due.taken!.at ?? due.at };
    for (const file of [...this.present, earlier].sort(deliveries.compare).reverse()) {
      const other = file === earlier ? { content, table } : await this.reread(file);
      const found = file === earlier ? own : await this.lastRowWith(other.content, key);
      if (found) return { rows: [valuesOf(other.table, [found.row])] };
    }
    const mayHaveHadKey = deliveries.count > this.present.length + 1;
    const advice = 'The short key is deleted. If a file that is now gone had a row with it, deliver that row again';
    return { rows: [valuesOf(table, [short], [0])], reloads: mayHaveHadKey ? gap(advice) : undefined };
  }

  private async lastRowWith(content: Content, key: string): Promise<{ row: Cells; index: number } | undefined> {
    const keyOf = keyReader(this.object, content.columns);
    let last: { row: Cells; index: number } | undefined;
    let read = 0;
    for await (const batch of content.batches()) {
      const at = batch.findLastIndex((row) => keyOf(row) === key);
      if (at >= 0) last = { row: batch[at]!, index: read + at };
      read += batch.length;
    }
    return last;
  }
}
