import { digest } from '../../../model/digest.js';
import { Stalled } from '../../../model/errors.js';
import { slices } from '../../../model/lists.js';
import type { Json } from '../../../model/schema.js';
import type { Feed } from '../../../model/source.js';
import type { Page, Retrieval } from '../client/retrieval.js';
import type { Input, Selection } from './input.js';

const KEY = 'watch';
/** Their filters travel in the URL. */
const OBJECTS_IN_CALL = 50;
/** If more data objects than this have come since the last look, every object is read. */
const SHOWN = 20;
/** An object is read now and then even if nothing shows, for a change in the Catalog. This is the time for each. */
const REFRESH_MS = 900_000;

/** What a look at some objects showed. */
type Sight = { of: string; total: number; newest: string | null };

export interface News {
  /** The inputs to read, each with the date from which its data objects are new, or 0 if any may be. */
  due: Map<Input, number>;
  /** The ledger entries to store once all of them are read. */
  remember?: Record<string, Json>;
}

/** Finds out with one call which of a flow's objects have new data objects. It outlives the flow's readers. */
export class Watch {
  /** The calls of the last look. Unset if it could not tell, so that every object was read. */
  calls?: number;
  private readonly readAt = new Map<string, number>();

  constructor(private readonly retrieval: Retrieval) {}

  async look(inputs: Input[], feed: Feed): Promise<News> {
    const selections = new Map(inputs.map((input) => [input, input.selection?.()]));
    const due = new Map(
      inputs.filter((input) => !selections.get(input) || this.isStale(input)).map((input) => [input, 0]),
    );
    const watched = [...selections].filter((entry): entry is [Input, Selection] => entry[1] !== undefined);
    const before = ((await feed.recall([KEY])).get(KEY) ?? []) as Sight[];
    const sights: Sight[] = [];
    this.calls =
      inputs.length === watched.length ? Math.max(1, Math.ceil(watched.length / OBJECTS_IN_CALL)) : undefined;
    for (const group of slices(watched, OBJECTS_IN_CALL)) {
      const page = await this.latest(group, feed.signal);
      const of = digest(group.map(([input, { name }]) => [input.name, name]));
      const last = before.find((sight) => sight.of === of);
      const fresh = last && page && since(last, page);
      if (page) sights.push({ of, total: page.total, newest: page.objects[0]?.id ?? null });
      for (const [input, { name }] of group) {
        const own = fresh?.filter((object) => !name || (object.name ?? name).toLowerCase() === name.toLowerCase());
        if (own?.length !== 0 && !due.has(input)) due.set(input, own?.at(-1)!.date ?? 0);
      }
    }
    return { due, remember: digest(sights) === digest(before) ? undefined : { [KEY]: sights } };
  }

  noteReadInFull(input: Input): void {
    this.readAt.set(input.name, performance.now());
  }

  private isStale(input: Input): boolean {
    return performance.now() - (this.readAt.get(input.name) ?? -Infinity) > this.readAt.size * REFRESH_MS;
  }

  private latest(group: [Input, Selection][], signal: AbortSignal): Promise<Page | undefined> {
    const any = group.map(([, { filter }]) => `(${filter})`).join(' or ');
    return this.retrieval.latest([any], SHOWN, signal).catch((error: unknown) => {
      // Reading each object by itself shows which are at fault.
      if (!(error instanceof Stalled) || error.reason === 'AuthenticationFailed') throw error;
      return (this.calls = undefined);
    });
  }
}

/** The data objects that have come since a sight. Undefined unless they explain the whole change in number. */
function since(sight: Sight, { objects, total }: Page): Page['objects'] | undefined {
  const count = total - sight.total;
  const isExplained = count >= 0 && count <= objects.length && (objects[count]?.id ?? null) === sight.newest;
  return isExplained ? objects.slice(0, count) : undefined;
}
