import type { DataObject } from '../../infor/retrieval.js';
import type { Json } from '../../schema.js';
import type { Feed } from '../source.js';

/** Infor advises 5 s. More costs only a longer listing. */
const OVERLAP_MS = 60_000;

/** Of a data object that is staged to its end. Otherwise the ledger holds the number of its records that are. */
export const TAKEN = true;

export interface Names {
  /** Stands for the object and its filter. */
  selection: string;
  /** Set for an object without a key. Its rows must never come twice, so its ids outlast the overlap and the filter. */
  lasting?: string;
}

/** How far one object has been read: the highest date taken, and the data objects taken in the overlap before it. */
export class Position {
  /** Listed in this pass and still remembered, oldest first. */
  private readonly recent = new Map<string, number>();

  private constructor(
    private readonly feed: Feed,
    private readonly names: Names,
    private watermark: number,
  ) {}

  static async recall(feed: Feed, names: Names): Promise<Position> {
    const key = `watermark:${names.selection}`;
    return new Position(feed, names, Number((await feed.recall([key])).get(key) ?? 0));
  }

  get since(): number {
    return Math.max(0, this.watermark - OVERLAP_MS);
  }

  /** Those of a listed page that are not wholly taken, each with the number of its records that are. */
  async open(page: DataObject[]): Promise<(DataObject & { staged: number })[]> {
    const found = await this.feed.recall(page.map(({ id }) => this.keyOf(id)));
    if (!this.names.lasting) for (const { id, date } of page) this.recent.set(id, date);
    return page.flatMap((object) => {
      const staged = found.get(this.keyOf(object.id)) ?? 0;
      return staged === TAKEN ? [] : [{ ...object, staged: Number(staged) }];
    });
  }

  /** The ledger entries to store with a data object's rows. */
  reach({ id, date }: DataObject, staged: number | typeof TAKEN): Record<string, Json> {
    this.watermark = Math.max(this.watermark, date);
    const entries: Record<string, Json> = {
      [`watermark:${this.names.selection}`]: this.watermark,
      [this.keyOf(id)]: staged,
    };
    for (const [passed, when] of this.recent) {
      if (when >= this.since) break;
      entries[this.keyOf(passed)] = null;
      this.recent.delete(passed);
    }
    return entries;
  }

  private keyOf(id: string): string {
    return `taken:${this.names.lasting ?? this.names.selection}:${id}`;
  }
}
