import { Flaw } from '../../../formats/reading/records.js';
import { directoryInstance } from '../../../kit/directory-instance.js';
import type { FlowContext } from '../../../model/context.js';
import { digest } from '../../../model/digest.js';
import { DOCUMENTS } from '../../../model/documents.js';
import { Stalled } from '../../../model/errors.js';
import type { Column } from '../../../model/schema.js';
import type { Feed, SourceTable } from '../../../model/source.js';
import { columnsHiddenBy, columnsNamedBy, transformsOf } from '../../../model/transforms.js';
import type { FileBytes } from './bytes.js';
import { type FileObject, readingSettings, spelledAsNamed, startingColumns, untypedColumns } from './columns.js';
import { Content } from './content.js';
import type { Inbox } from './inbox.js';

/** The most bad files, and the most warnings, that status names. */
export const MAX_SHOWN = 50;
const UNSEEN = 'unseen';
const DERIVED_KEY: Column = { name: '_key', type: 'text' };

const columnsInFiles = ({ columns, derivesKey }: SourceTable): Column[] => columns.slice(derivesKey ? 1 : 0);

/** The rows of a file without a flaw, and their table. */
export interface Surveyed {
  content: Content;
  table: SourceTable;
}

/** A flow's objects with the columns that their files have brought so far, and the files that are refused. */
export class Tables {
  readonly objects: FileObject[];
  /** By the file's id in the ledger. */
  readonly problems = new Map<string, { table: string; error: Stalled }>();
  private readonly tables: Map<string, SourceTable>;
  /** The objects of which no file has been taken yet. */
  private readonly unseen: Set<string>;
  private declared = '';

  constructor(
    private readonly context: FlowContext,
    private readonly inbox: Inbox,
    private readonly feed: Feed,
  ) {
    this.objects = context.flow.spec.source.files!.objects;
    const earlier = ({ name }: FileObject): Column[] => {
      const table = feed.known.find((each) => each.name === name && each.memo !== UNSEEN && !each.documents);
      return table ? columnsInFiles(table) : [];
    };
    const unseen = this.objects.filter((object) => object.format !== 'Document' && earlier(object).length === 0);
    this.unseen = new Set(unseen.map(({ name }) => name));
    this.tables = new Map(
      this.objects.map((object) => [object.name, this.tableOf(object, startingColumns(object, earlier(object)))]),
    );
  }

  /** A digest of the settings that decide how an object's rows become records. */
  shapeOf(object: FileObject): string {
    return digest(object.key, object.columns, this.context.stepsFor(object.name), ...readingSettings(object));
  }

  /** Checks a file to its end, and against the transforms. */
  async survey(object: FileObject, bytes: FileBytes): Promise<Surveyed> {
    const known = this.tables.get(object.name)!;
    const transforms = transformsOf(object.name, this.context.flow.spec.transforms);
    const hidden = transforms.flatMap(columnsHiddenBy);
    const named = [...hidden, ...transforms.flatMap(({ publishColumns = [] }) => publishColumns)];
    const content = await Content.survey(bytes, object, columnsInFiles(known), { hidden, named });
    if (content.count === 0) return { content, table: known };
    const table =
      digest(content.columns) === digest(columnsInFiles(known)) ? known : this.tableOf(object, content.columns);
    // Now that the columns are known, a transform that names another is a mistake.
    await this.context.schemaOf({ ...table, open: false }).catch((error: unknown) => {
      throw error instanceof Stalled ? new Flaw(undefined, error.message) : error;
    });
    return { content, table };
  }

  /** Call it before staging rows of the table. */
  adopt(table: SourceTable): Promise<void> {
    this.tables.set(table.name, table);
    this.unseen.delete(table.name);
    return this.declare();
  }

  async declare(): Promise<void> {
    const tables = this.objects.map((object) => {
      const table = this.tables.get(object.name)!;
      return this.unseen.has(object.name)
        ? { ...table, columns: table.derivesKey ? table.columns : untypedColumns(object), memo: UNSEEN }
        : table;
    });
    const refused = [...this.problems.values()].slice(0, MAX_SHOWN);
    const messages = refused.map(({ table, error }) => [table, error.message]);
    const id = digest(tables, messages);
    if (id === this.declared) return;
    for (const { error } of refused) this.context.log.warn({ reason: error.reason }, error.message);
    await this.feed.declare({ tables, refused });
    this.declared = id;
  }

  private tableOf(object: FileObject, found: Column[]): SourceTable {
    const { name, key = [] } = object;
    const named = transformsOf(name, this.context.flow.spec.transforms).flatMap(columnsNamedBy);
    const columns = spelledAsNamed(object, found, named);
    const [origin, server] = [`files:${name}`, this.inbox.store.location];
    const instance = this.inbox.isDirectory ? directoryInstance(server) : undefined;
    const settings = digest(object.columns, ...readingSettings(object));
    const table = { name, object: name, origin, server, instance, columns, key, open: true, settings };
    if (object.format === 'Document') return { ...table, ...DOCUMENTS };
    if (object.mode !== 'Replace') return table;
    const derived = { derivesKey: true, key: [DERIVED_KEY.name], columns: [DERIVED_KEY, ...columns] };
    return { ...table, compared: 'AtOnce', ...(key.length === 0 && derived) };
  }
}
