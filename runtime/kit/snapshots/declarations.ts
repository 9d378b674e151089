import { digest } from '../../model/digest.js';
import { Stalled } from '../../model/errors.js';
import type { Declaration, Feed, SourceTable } from '../../model/source.js';

/** The first column of a table that `derivesKey`. */
export const DERIVED_KEY = '_key';

/** The format of the checkpoint, which holds nothing else: the position of such a source is its snapshots. */
const FORMAT = 1;

/** Declares the tables of a source that describes them anew for each comparison. */
export class Declarations {
  /** As last declared. The engine knows them by identity, so compare these very objects. */
  tables: SourceTable[];
  private declared = '';

  private constructor(private readonly feed: Feed) {
    this.tables = feed.known;
  }

  static async begin(feed: Feed): Promise<Declarations> {
    const { format } = (feed.checkpoint ?? {}) as { format?: number };
    if (format === undefined) await feed.stage({ checkpoint: { format: FORMAT } });
    else if (format > FORMAT) throw new Stalled('NewerFormat', 'A newer Sluice has run this flow. Upgrade Sluice.');
    return new Declarations(feed);
  }

  /** Does nothing if it is the same as the last one. */
  async declare(declaration: Declaration): Promise<void> {
    const { tables, refused = [], unlisted } = declaration;
    const id = digest(
      tables,
      unlisted,
      refused.map(({ table, error }) => [table, error.message]),
    );
    if (id === this.declared) return;
    await this.feed.declare(declaration);
    [this.tables, this.declared] = [tables, id];
  }
}
