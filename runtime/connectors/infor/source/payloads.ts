import { Readable } from 'node:stream';
import { microsOf } from '../../../formats/encode/instants.js';
import { digest } from '../../../model/digest.js';
import { DOCUMENTS } from '../../../model/documents.js';
import { Stalled } from '../../../model/errors.js';
import type { Column } from '../../../model/schema.js';
import type { JsonRows, SourceTable } from '../../../model/source.js';
import { scoped } from '../../../model/waiting.js';
import { allOf, named, type Retrieval } from '../client/retrieval.js';
import { type CsvLayout, csvLines, dialectOf } from './csv.js';
import { assertReadable, shapeOf } from './definition.js';
import { documentOf, holdsDocuments } from './documents.js';
import type { Input, Pass, Selection, Setting } from './input.js';
import { type Block, checked, ndjsonLines, withoutFirst } from './ndjson.js';
import { type Open, Position, TAKEN } from './position.js';
import { inRevision, revisionOf } from './revision.js';
import { tableOf, widened } from './table.js';
import { expand } from './variables.js';

const DOCUMENT_DATE: Column = { name: 'dlDocumentDate', type: 'instant' };
/** Most data objects are small, and fetching them one by one would spend the time waiting. */
const FETCHES_AT_ONCE = 4;

interface Fetched {
  object: Open;
  first: IteratorResult<Block>;
  rest: AsyncGenerator<Block>;
}

/** `queryAll`, `queryAllCsv` and `queryAllOld`: takes each matching data object once, oldest first. */
export class Payloads implements Input {
  readonly name: string;
  warning?: string;
  private readonly retrieval: Retrieval;
  private filter: string[] = [];
  private layout?: CsvLayout;
  private incoming: JsonRows['incoming'];
  /** The object's name as the Catalog spells it. */
  private spelling?: string;

  constructor(private readonly setting: Setting) {
    this.name = setting.object.name;
    this.retrieval = setting.tenant.retrieval(setting.spec.function === 'queryAllOld' ? 1 : 2);
  }

  selection(): Selection | undefined {
    try {
      const { filter, ownName } = this.choice();
      return { filter: allOf(filter), name: ownName ? undefined : (this.spelling ?? this.name) };
    } catch {
      // The survey reports what is wrong with the filter.
      return undefined;
    }
  }

  async survey({ signal }: Pick<Pass, 'signal'>, last?: SourceTable): Promise<SourceTable> {
    const { object, spec, tenant } = this.setting;
    const { ownName } = this.choice();
    const from = ownName && !ownName.includes('*') ? ownName : object.name;
    const definition = await tenant.catalog().get(from, signal);
    this.spelling = definition?.name;
    this.filter = this.choice().filter;
    if (holdsDocuments(object, definition))
      return { ...tableOf(this.setting, { from, columns: [], key: [], stamps: [] }), ...DOCUMENTS };
    assertReadable(this.setting, from, definition);
    const { incoming, ...shape } = shapeOf(this.setting, from, definition);
    this.incoming = incoming;
    const columns = spec.function === 'queryAll' ? [...shape.columns, DOCUMENT_DATE] : shape.columns;
    const unlisted = shape.key.map((name): Column => ({ name, type: 'text' }));
    const bringsVariations = incoming?.variation !== undefined;
    const arrivalColumn = spec.function === 'queryAll' ? DOCUMENT_DATE.name : undefined;
    const table = widened(
      { ...tableOf(this.setting, { ...shape, columns }), bringsVariations, arrivalColumn },
      unlisted,
    );
    if (spec.function !== 'queryAllCsv') return table;
    // Headers may have named further columns.
    const wider = widened(table, last?.columns ?? []);
    const listed = (columns.length > 0 ? columns : (object.columns ?? [])).map(({ name }) => name);
    this.layout = { dialect: dialectOf(definition), listed, columns: wider.columns };
    return wider;
  }

  async read(pass: Pass, surveyed: SourceTable, newFrom: number): Promise<void> {
    const { object, spec } = this.setting;
    this.warning = undefined;
    // Version 1 lists by the date of storing, and an object may appear long after it.
    const byWatermark = spec.function !== 'queryAllOld';
    // Without a key, reading again would double the rows.
    const revision = surveyed.key.length > 0 ? await revisionOf(pass.feed, this.setting) : 0;
    const position = await Position.recall(pass.feed, {
      selection: inRevision(digest(object.name, object.filter, spec.variables, spec.function), revision),
      lasting: surveyed.key.length === 0 || !byWatermark ? inRevision(digest(object.name), revision) : undefined,
    });
    const earliest = Math.max(position.earliest, await this.start(pass, surveyed));
    let since = byWatermark ? Math.max(position.since, earliest) : earliest;
    if (since > earliest && newFrom < since) {
      // An object that has appeared behind the overlap shows in the count.
      const count = await this.retrieval.count(this.filter, earliest, position.watermark, pass.signal);
      if (position.needsFullListing(count)) since = earliest;
    }
    // Leaving the scope cancels the fetches that were started ahead.
    await scoped(pass.signal, async ({ signal }) => {
      let table = surveyed;
      let listed = 0;
      for await (const page of this.retrieval.list(this.filter, since, signal)) {
        listed += page.length;
        const open = await position.open(page);
        const corrupt = open.find((each) => each.corrupt);
        if (corrupt) this.warning = `${this.name}: data objects marked as corrupt are left out, such as ${corrupt.id}.`;
        const sound = open.filter((each) => !each.corrupt);
        if (table.documents) {
          for (const each of sound) await this.takeDocument(pass, table, position, each);
          continue;
        }
        const fetch = (each: Open): Promise<Fetched> => this.fetch(each, signal);
        for await (const fetched of Readable.from(sound).map(fetch, { concurrency: FETCHES_AT_ONCE })) {
          table = await this.take(pass, table, position, fetched as Fetched);
        }
      }
      if (byWatermark && since === earliest && position.needsFullListing(listed))
        await pass.stage(table, { remember: position.listed(listed) });
    });
  }

  async check(signal: AbortSignal): Promise<void> {
    await this.survey({ signal });
    await this.retrieval.newest(this.filter, signal);
  }

  /** A filter that names its objects itself lets the flow give them another name. */
  private choice(): { filter: string[]; ownName?: string } {
    const { object, spec } = this.setting;
    const own = object.filter === undefined ? [] : [expand(object.filter, spec.variables)];
    const ownName = /dl_document_name\s+eq\s+['"]([^'"]+)['"]/.exec(own.join())?.[1];
    return { filter: ownName ? own : [named(this.spelling ?? this.name), ...own], ownName };
  }

  /** The first date to read. With `adopt`, the destination is asked for it once, before Sluice writes there. */
  private async start(pass: Pass, table: SourceTable): Promise<number> {
    if (!this.setting.object.adopt || pass.reloaded) return 0;
    const key = `adopted:${this.name}`;
    const stored = (await pass.feed.recall([key])).get(key);
    if (stored !== undefined) return Number(stored);
    const highest = await pass.feed.highestInDestination(this.name, DOCUMENT_DATE.name);
    const micros = highest ? microsOf(highest) : undefined;
    if (highest !== null && micros === undefined) {
      throw new Stalled(
        'NothingToAdopt',
        `The destination is no database that has a table ${this.name} with dates in a column ${DOCUMENT_DATE.name}. Check the name, or remove adopt to read everything.`,
      );
    }
    const start = micros === undefined ? 0 : Number(micros / 1000n) + 1;
    const flow = this.setting.context.flow.metadata.name;
    const message =
      'The adopted rows have no variation, so an older version that reaches the lake late would replace them. ' +
      `To rule that out, run: sluice reload ${flow}. To accept it, run: sluice reset ${flow}`;
    const reloads =
      start > 0 && table.key.length > 0 ? [{ table: this.name, reason: 'Adopted', message, gap: true }] : [];
    await pass.stage(table, { remember: { [key]: start }, reloads });
    return start;
  }

  private async fetch(object: Open, signal: AbortSignal): Promise<Fetched> {
    const lines = this.layout
      ? csvLines(this.retrieval.read(object.id, signal), object.id, this.layout)
      : ndjsonLines(this.retrieval.lines(object.id, signal));
    const rest = checked(lines, object.id, this.incoming?.variation);
    return { object, first: await rest.next(), rest };
  }

  private async takeDocument(pass: Pass, table: SourceTable, position: Position, object: Open): Promise<void> {
    const row = await documentOf(this.retrieval.read(object.id, pass.signal), object.id);
    const remember = position.reach(object, TAKEN);
    await pass.stage(table, { rows: [{ format: 'values', table, count: 1, rows: [row] }], remember });
  }

  /** Stages a data object, from where an earlier reader left it. Returns the table, which a CSV header may widen. */
  private async take(pass: Pass, known: SourceTable, position: Position, fetched: Fetched): Promise<SourceTable> {
    const { object, rest } = fetched;
    const date = JSON.stringify(new Date(object.date));
    const added = this.setting.spec.function === 'queryAll' ? { [DOCUMENT_DATE.name]: date } : undefined;
    const common = { format: 'json', open: true, checked: true, incoming: this.incoming, added } as const;
    let table = known;
    let records = 0;
    if (fetched.first.done) await pass.stage(table, { remember: position.reach(object, TAKEN) });
    for (let block = fetched.first; !block.done;) {
      const { bytes, count, columns = [] } = withoutFirst(object.staged - records, block.value);
      records += block.value.count;
      table = widened(table, columns);
      block = await rest.next();
      const rows: JsonRows = { ...common, table, count, bytes };
      const remember = position.reach(object, block.done ? TAKEN : Math.max(records, object.staged));
      await pass.stage(table, { rows: [rows], remember });
    }
    return table;
  }
}
