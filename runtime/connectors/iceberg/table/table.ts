import pLimit from 'p-limit';
import type { Place } from '../../../kit/ownership.js';
import { Transient } from '../../../model/errors.js';
import { backoff, sleep } from '../../../model/waiting.js';
import type { Catalog } from '../catalogs/catalog.js';
import { Change } from './change.js';
import type { Contents } from './contents.js';
import { PositionCache } from './position-cache.js';
import { type View, viewOf } from './view.js';

/** Another writer has committed whenever this one fails, so only a crowd of them can use these up. */
const MOST_ATTEMPTS = 30;

/** One object's table, for as long as the destination is open. */
export class Table {
  readonly place: Place;
  readonly positions = new PositionCache();
  /** The columns that it is not to have, as the last `prepare` was told. */
  retired = new Set<string>();
  private readonly inTurn = pLimit(1);
  private known: Contents[] = [];

  constructor(
    readonly catalog: Catalog,
    readonly object: string,
    /** Files are rewritten, and no delete files are kept. */
    readonly rewrites: boolean,
  ) {
    this.place = catalog.placeOf(object);
  }

  async find(signal: AbortSignal): Promise<View | undefined> {
    const version = await this.catalog.load(this.object, signal);
    const view = version && (await viewOf(version, this.place, signal, this.known));
    this.known = view ? [view.main, view.staged] : [];
    return view;
  }

  async load(signal: AbortSignal): Promise<View> {
    const view = await this.find(signal);
    if (view) return view;
    throw new Transient('ObjectRemoved', `${this.place.what} was removed.`);
  }

  /**
   * Commits what `plan` puts into the change, and plans again after a conflict. A commit that seemed to fail may have
   * landed, so the plan must do no harm if it is carried out twice.
   */
  update<T>(signal: AbortSignal, plan: (view: View, change: Change) => Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      for (let attempt = 1; attempt <= MOST_ATTEMPTS; attempt++) {
        const view = await this.load(signal);
        const change = new Change(view);
        const result = await plan(view, change);
        if (await this.catalog.commit(this.object, view.version, change.updates, signal)) return result;
        await sleep(backoff(attempt, 1000, 10) * Math.random(), signal);
      }
      throw new Transient(
        'CommitConflict',
        `${this.place.what} was changed by others ${MOST_ATTEMPTS} times in a row.`,
      );
    });
  }
}
