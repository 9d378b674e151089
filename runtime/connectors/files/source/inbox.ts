import { realpath } from 'node:fs/promises';
import { join, posix } from 'node:path';
import picomatch from 'picomatch';
import { millis } from '../../../../crds/index.js';
import { encodeUtf8 } from '../../../formats/flaws.js';
import type { ObjectStore, StoredFile } from '../../../kit/object-stores/object-store.js';
import { openObjectStore } from '../../../kit/object-stores/open.js';
import type { FlowContext } from '../../../model/context.js';
import { Stalled } from '../../../model/errors.js';
import { FileBytes } from './bytes.js';
import type { FileObject } from './columns.js';
import { openForWriting } from './writers.js';

/** What editors, browsers and transfer programs call a file that they are not done with. */
const UNFINISHED = /(^|\/)~\$|(~|\.(tmp|temp|part|partial|filepart|crdownload|swp))$/i;
const NEVER_ENTERED = /(^|\/)(\.[^/]*|lost\+found)$/;

export interface Arrival {
  object: FileObject;
  file: StoredFile;
}

interface Selection {
  object: FileObject;
  folder: string;
  /** How many folders deep a match can lie. */
  depth: number;
  matches: (key: string) => boolean;
}

function selectionOf(object: FileObject): Selection {
  const pattern = posix.normalize(object.pattern);
  const { base, isGlob } = picomatch.scan(pattern, { unescape: true });
  const folder = isGlob ? base : posix.dirname(base).replace(/^\.$/, '');
  if (folder.startsWith('/') || folder.split('/').includes('..')) {
    throw new Stalled(
      'InvalidPattern',
      `The pattern of ${object.name} must be relative to the connection, and stay inside it`,
    );
  }
  const depth = pattern.includes('**') ? Infinity : pattern.split('/').length - 1;
  return { object, folder, depth, matches: picomatch(pattern, { nocase: true }) };
}

/** The directory or bucket of a flow, seen through the patterns of its objects. */
export class Inbox {
  private constructor(
    private readonly context: FlowContext,
    private readonly selections: Selection[],
    readonly store: ObjectStore,
    readonly isDirectory: boolean,
    /** How long a file must have been left alone. An object in a bucket is whole as soon as it is listed. */
    readonly settleMs: number,
  ) {}

  static async open(context: FlowContext): Promise<Inbox> {
    const { connectionRef, objects, settleTime } = context.flow.spec.source.files!;
    const spec = context.connection(connectionRef, 'files', 's3');
    const selections = objects.map(selectionOf);
    const store = await openObjectStore(spec, context);
    return new Inbox(context, selections, store, !spec.s3, spec.s3 ? 0 : millis(settleTime));
  }

  /** Oldest first. */
  async list(signal: AbortSignal): Promise<Arrival[]> {
    const arrivals: Arrival[] = [];
    for (const folder of new Set(this.selections.map((selection) => selection.folder))) {
      const here = this.selections.filter((selection) => selection.folder === folder);
      const enters = (path: string): boolean =>
        !NEVER_ENTERED.test(path) && here.some(({ depth }) => path.split('/').length <= depth);
      for await (const file of this.store.list(folder, signal, enters)) {
        if (UNFINISHED.test(file.key)) continue;
        for (const { object, matches } of here) if (matches(file.key)) arrivals.push({ object, file });
      }
    }
    return arrivals.sort(({ file: a }, { file: b }) => +a.modifiedAt - +b.modifiedAt || (a.key < b.key ? -1 : 1));
  }

  async beingWritten(): Promise<Set<string>> {
    return this.isDirectory ? openForWriting(await realpath(this.store.location)) : new Set();
  }

  async bytesOf(file: StoredFile, signal: AbortSignal, headSize?: number): Promise<FileBytes> {
    if (this.isDirectory) await this.confine(file);
    return new FileBytes(this.store, file, signal, headSize);
  }

  /** Throws for a link that leads out of the pod's volumes. */
  private async confine({ key }: StoredFile): Promise<void> {
    const path = join(this.store.location, key);
    // Only its bytes can tell where a name that is not UTF-8 leads.
    const target = path.isWellFormed() ? path : await realpath(encodeUtf8(path)).catch(() => path);
    this.context.path(target);
  }
}
