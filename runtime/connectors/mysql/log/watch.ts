import { digest } from '../../../model/digest.js';
import { groupBy } from '../../../model/lists.js';
import type { Declaration, Reload, SourceTable } from '../../../model/source.js';
import { parseName, type TableName } from '../../../model/table-names.js';
import { isBefore, type Place } from './position.js';
import { memoOf, type Parent } from './shape.js';
import { mayName } from './statements.js';
import type { Survey } from './survey.js';

export type Cause = Pick<Reload, 'reason' | 'message'>;

const UNSETTLED: Cause = {
  reason: 'TableAltered',
  message: 'The flow stopped while it was taking up a change of the table.',
};

const shapeDigest = ({ columns, key, memo }: SourceTable): string => digest(columns, key, memo);

/**
 * The published tables, as they are at the place where the log is being read.
 *
 * The catalog shows a table as it is now, and an event holds its cells by number. Under the wrong definition a cell would
 * get another column's name. So from a statement that alters a table, its events are left out until the catalog has been
 * read again and the log has passed the place of that reading. A reload stands in for them.
 */
export class Watch {
  /** The catalog may have changed. */
  isDue = true;
  private tables = new Map<string, SourceTable>();
  private children = new Map<string, { table: SourceTable; parent: Parent }[]>();
  /** Tables that wait for the catalog to be read, and why. */
  private readonly doubts = new Map<string, Cause>();
  /** Tables whose definition holds only from a later place on. */
  private readonly ahead = new Map<string, Place>();
  private declared?: string;

  /** `known` are the definitions at the checkpoint, but for the `unsettled`. Without a checkpoint, none of them holds. */
  constructor(
    public known: SourceTable[],
    unsettled: string[],
    private hasCheckpoint: boolean,
    private readonly ignoresCase: boolean,
  ) {
    for (const name of unsettled) this.doubts.set(name, UNSETTLED);
  }

  /** The names of the tables whose events are being left out. */
  get unsettled(): string[] {
    return [...new Set([...this.doubts.keys(), ...this.ahead.keys()])];
  }

  /** The published table of this name, unless its events are being left out. */
  table(logged: string): SourceTable | undefined {
    const table = this.tables.get(this.folded(logged));
    return table && this.isSettled(table) ? table : undefined;
  }

  /** The published tables that changes of this one cascade into. */
  childrenOf(logged: string): { table: SourceTable; parent: Parent }[] {
    return this.children.get(this.folded(logged))?.filter(({ table }) => this.isSettled(table)) ?? [];
  }

  doubt({ name }: SourceTable, cause: Cause): void {
    if (!this.doubts.has(name)) this.doubts.set(name, cause);
    this.isDue = true;
  }

  /** A statement has altered, emptied, renamed or dropped these tables. */
  altered(named: Partial<TableName>[]): void {
    this.isDue = true;
    const isNamed = (name: string): boolean => named.some((each) => mayName(each, parseName(name)));
    for (const table of this.known) {
      const culprit = [table, ...memoOf(table).parents].find(({ name }) => isNamed(name))?.name;
      if (culprit === undefined) continue;
      const subject = culprit === table.name ? culprit : `${culprit}, whose changes cascade into ${table.name},`;
      this.doubt(table, { reason: 'TableAltered', message: `${subject} was altered, truncated or replaced.` });
    }
  }

  /** Doubts each table that the catalog no longer shows as it was declared. */
  compare({ tables }: Survey): void {
    const now = new Map(tables.map((table) => [table.name, shapeDigest(table)]));
    for (const table of this.known.filter((each) => now.get(each.name) !== shapeDigest(each))) {
      const message = `The columns, key or foreign keys of ${table.name} have changed.`;
      this.doubt(table, { reason: 'TableAltered', message });
    }
  }

  /** Takes up a survey that was over before the log ended at `end`. Undefined if there is nothing new to declare. */
  adopt(survey: Survey, end: Place): Declaration | undefined {
    if (this.hasCheckpoint) this.compare(survey);
    const before = new Map(this.known.map((table) => [table.name, table]));
    const reloads: Reload[] = [];
    this.known = survey.tables.map((table) => {
      const [old, doubt] = [before.get(table.name), this.doubts.get(table.name)];
      if (old && doubt) reloads.push({ table: table.name, ...doubt, gap: true });
      if (!old || doubt || !this.hasCheckpoint) this.ahead.set(table.name, end);
      return old && digest(old) === digest(table) ? old : table;
    });
    this.doubts.clear();
    this.isDue = false;
    this.hasCheckpoint = true;
    this.tables = new Map(this.known.map((table) => [this.folded(table.name), table]));
    const links = this.known.flatMap((table) => memoOf(table).parents.map((parent) => ({ table, parent })));
    this.children = groupBy(links, ({ parent }) => this.folded(parent.name));

    const { refused, unlisted } = survey;
    const declared = digest(
      this.known,
      unlisted,
      refused.map(({ table, error }) => [table, error.message]),
    );
    if (declared === this.declared && reloads.length === 0) return undefined;
    this.declared = declared;
    return { tables: this.known, refused, unlisted, reloads };
  }

  /** The log has been read up to `place`, which lies between two transactions. */
  pass(place: Place): void {
    if (this.ahead.size === 0) return;
    for (const [name, from] of this.ahead) if (!isBefore(place, from)) this.ahead.delete(name);
  }

  private isSettled({ name }: SourceTable): boolean {
    return !this.doubts.has(name) && !this.ahead.has(name);
  }

  private folded(name: string): string {
    return this.ignoresCase ? name.toLowerCase() : name;
  }
}
