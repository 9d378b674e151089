import { Flaw } from '../../../formats/reading/records.js';
import { Transient } from '../../../model/errors.js';
import type { ValueRows } from '../../../model/source.js';
import type { FileObject } from './columns.js';
import type { Content } from './content.js';
import type { Deliveries } from './deliveries.js';
import type { Due, Intake, Surroundings } from './intake.js';
import { idOf, type Taken } from './ledger.js';
import { repeatedRowIn } from './repeats.js';

/** Each batch that differs becomes a piece of a message, which should not be tiny. */
const COMPARED_WEIGHT = 500_000;

/** Makes the newest good file of an object its whole table. */
export class Replacing implements Intake {
  private hasReplaced = false;

  constructor(
    private readonly around: Surroundings,
    private readonly object: FileObject,
    private readonly deliveries: Deliveries,
  ) {}

  /** Newest first, so that the others need not be read. */
  inOrder(due: Due[]): Due[] {
    return due.toSorted(this.deliveries.compare).reverse();
  }

  async take(due: Due): Promise<Taken> {
    const { around, object, deliveries } = this;
    const { version, size } = due.file;
    const shape = around.tables.shapeOf(object);
    const isTouched = await this.isTouched(due);
    const entry = isTouched
      ? { ...due.taken!, version }
      : { version, size, hash: '', shape, rows: 0, done: true, at: due.at };
    const newest = deliveries.recent.at(-1);
    // The newest file is compared again when touched, in case a comparison with another was broken off.
    const isOutdated = isTouched ? newest?.key !== due.key : newest !== undefined && deliveries.isOlder(due, newest);
    if (!isOutdated && !this.hasReplaced) {
      entry.hash = await this.replaceWith(due);
      this.hasReplaced = !isTouched;
      if (!isTouched) deliveries.add({ key: due.key, at: deliveries.timeForNewest(due) });
    }
    await around.stage({ remember: { [idOf(due)]: entry, ...deliveries.changes() } });
    return entry;
  }

  close(): void {}

  /** Whether a file that once replaced the table still has the same bytes. */
  private async isTouched({ file, taken }: Due): Promise<boolean> {
    if (!taken?.done || !taken.hash || taken.size !== file.size) return false;
    const bytes = await this.around.inbox.bytesOf(file, this.around.feed.signal);
    return (await bytes.hash()) === taken.hash;
  }

  /** Returns the hash of the file. */
  private async replaceWith({ file }: Due): Promise<string> {
    const { inbox, feed, tables } = this.around;
    const { content, table } = await tables.survey(this.object, await inbox.bytesOf(file, feed.signal));
    if (content.isEmpty)
      throw new Flaw(
        undefined,
        'it is empty, as after a failed export. To delete every row, give it a header and no rows',
      );
    if (this.object.key?.length) await this.refuseRepeatedKeys(content);
    await tables.adopt(table);
    async function* whole(): AsyncGenerator<ValueRows> {
      for await (const rows of content.batches({ batchWeight: COMPARED_WEIGHT }))
        yield { format: 'values', table, count: rows.length, rows };
    }
    if (!(await feed.compare(table, { whole })))
      throw new Transient('TableNotReady', `${table.name} cannot be compared with its newest file yet.`);
    return content.bytes.hash();
  }

  /** The comparison would notice too, but only after publishing the rows before. */
  private async refuseRepeatedKeys(content: Content): Promise<void> {
    const repeat = await repeatedRowIn(content, this.object);
    if (repeat === undefined) return;
    throw new Flaw(
      undefined,
      `row ${repeat + 1} has the same ${this.object.key!.join(', ')} as an earlier one. Remove one, or choose another key`,
    );
  }
}
