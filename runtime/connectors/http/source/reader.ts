import { millis } from '../../../../crds/index.js';
import { urlOf } from '../../../kit/http/urls.js';
import type { Declarations } from '../../../kit/snapshots/declarations.js';
import { digest } from '../../../model/digest.js';
import { SluiceError } from '../../../model/errors.js';
import type { Declaration, Feed, Reader, SourceTable, ValueRows } from '../../../model/source.js';
import { Reading, type Setting, type Start } from './reading.js';
import { fromDelta, rowsOf, tableOf, widened } from './records.js';

const DEFAULT_COMPLETE_EVERY = '24h';

/** What the ledger holds of a list. It counts only under the same `settings`. */
type Progress = Start & { settings: string; completeAt: number };

const ledgerKey = (name: string): string => `http:${name}`;
const hasStart = ({ position, deltaLink }: Start): boolean => (position ?? deltaLink) !== undefined;

/** The lists as tables. Of one that is not `known`, the first page is read for its fields. */
export async function survey(
  settings: Setting[],
  known: SourceTable[],
  signal: AbortSignal,
): Promise<Required<Pick<Declaration, 'tables' | 'refused'>>> {
  const found: Awaited<ReturnType<typeof survey>> = { tables: [], refused: [] };
  const byName = new Map(known.map((table) => [table.name, table]));
  for (const setting of settings) {
    const { name } = setting.list;
    let table = tableOf(setting.list, urlOf(setting.client).replace(/^\w+:\/\/|\/*(\?.*)?$/g, ''), byName.get(name));
    try {
      for await (const records of table.origin === byName.get(name)?.origin
        ? []
        : new Reading(setting).batches(signal)) {
        table = widened(table, records);
        break;
      }
      found.tables.push(table);
    } catch (error) {
      if (!(error instanceof SluiceError)) throw error;
      found.refused.push({ table: name, error });
    }
  }
  return found;
}

/** Compares each list with its snapshot: by its changes where it can, and else, or now and then, as a whole. */
export class HttpReader implements Reader {
  private declaration: Declaration;
  private readonly warnings = new Map<string, string>();

  constructor(
    private readonly settings: Setting[],
    private readonly feed: Feed,
    private readonly declarations: Declarations,
    readonly pollIntervalMs: number,
  ) {
    this.declaration = { tables: feed.known };
  }

  async catchUp(): Promise<void> {
    await this.declare(await survey(this.settings, this.declaration.tables, this.feed.signal));
    for (const setting of this.settings) if (this.tableOf(setting)) await this.compare(setting);
    this.feed.report({ warnings: [...this.warnings.values()] });
  }

  async close(): Promise<void> {}

  private async declare(declaration: Declaration): Promise<void> {
    await this.declarations.declare(declaration);
    this.declaration = { ...declaration, tables: this.declarations.tables };
  }

  private tableOf({ list }: Setting): SourceTable | undefined {
    return this.declaration.tables.find(({ name }) => name === list.name);
  }

  private async compare(setting: Setting): Promise<void> {
    const { feed } = this;
    const { list, client } = setting;
    const settings = digest(list, client.endpoint.url, client.endpoint.headers);
    const key = ledgerKey(list.name);
    const found = (await feed.recall([key])).get(key) as Progress | undefined;
    const stored = found?.settings === settings ? found : undefined;
    const age = stored ? Date.now() - stored.completeAt : Infinity;
    const isRecent = age >= 0 && age < millis(list.cursor?.completeEvery ?? DEFAULT_COMPLETE_EVERY);

    let [last, completeAt]: [Reading | undefined, number] = [undefined, stored?.completeAt ?? 0];
    const whole = (): AsyncIterable<ValueRows> => {
      completeAt = Date.now();
      return this.rows(setting, (last = new Reading(setting, stored)));
    };
    const changes = (): AsyncIterable<ValueRows> =>
      this.rows(setting, (last = new Reading(setting, stored, 'Changes')), stored!.deltaLink !== undefined);
    const canResume = isRecent && hasStart(stored!);
    if (!(await feed.compare(this.tableOf(setting)!, { whole, changes: canResume ? changes : undefined }))) return;
    // The changes could not be used, so only a whole read can tell what they were.
    if (!last!.end && !(await feed.compare(this.tableOf(setting)!, { whole }))) return;

    const progress: Progress = { ...last!.end, settings, completeAt };
    if (hasStart(progress) || found) await feed.stage({ remember: { [key]: hasStart(progress) ? progress : null } });
    this.warnOfCursor(setting, progress);
  }

  private warnOfCursor({ list: { name, cursor } }: Setting, progress: Progress): void {
    if (!cursor || hasStart(progress)) return void this.warnings.delete(name);
    const lacking = cursor.delta ? 'gives no delta link' : `has no time or number in ${cursor.field}`;
    this.warnings.set(name, `${name} ${lacking}, so all of it is read each time.`);
  }

  private async *rows(setting: Setting, reading: Reading, isDelta = false): AsyncGenerator<ValueRows> {
    for await (const batch of reading.batches(this.feed.signal)) {
      const before = this.tableOf(setting)!;
      const records = isDelta ? batch.map((entry) => fromDelta(entry, before)) : batch;
      if (!records.every((record) => record !== undefined)) return;
      const table = widened(before, records);
      if (table !== before)
        await this.declare({
          ...this.declaration,
          tables: this.declaration.tables.map((each) => (each === before ? table : each)),
        });
      yield rowsOf(table, records);
    }
  }
}
