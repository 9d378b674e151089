import { randomInt } from 'node:crypto';
import {
  ADDED,
  countsOf,
  DATA,
  DELETED,
  encodeManifest,
  encodeManifestList,
  EXISTING,
  type ManifestEntry,
  type ManifestFile,
  type Metrics,
  POSITION_DELETES,
} from '../format/manifests.js';
import {
  type Id,
  LAST_ADDED,
  lastIdOf,
  MAIN,
  nextTimeOf,
  type Properties,
  type Schema,
  schemaOf,
  type Snapshot,
  STAGING,
  type Update,
} from '../format/metadata.js';
import { type Contents, liveEntriesOf, type Manifest } from './contents.js';
import { foreignChange, type NewFile, type TableFile } from './folder.js';
import { PROPERTY, type View } from './view.js';

/** Each commit merges the manifests that have fewer entries, so most tables have one for data and one for deletes. */
const FULL_MANIFEST = 100;

export interface Delta {
  data?: NewFile[];
  deletes?: NewFile[];
  /** The paths of data and delete files. */
  removed?: string[];
  /** Manifests of the staging branch, whose files now enter the table. */
  adopted?: Manifest[];
  /** No row changes. */
  isRewrite?: boolean;
}

type Stamp = Omit<Snapshot, 'manifest-list' | 'summary'>;

/** The updates of one commit. It writes the manifests that they name. */
export class Change {
  readonly updates: Update[] = [];
  /** That of the newest snapshot, with those of this change. */
  sequence: number;
  private schema: Schema;

  constructor(private readonly view: View) {
    this.sequence = view.metadata['last-sequence-number'];
    this.schema = schemaOf(view.metadata);
  }

  setSchema(schema: Schema): void {
    const last = Math.max(lastIdOf(schema), this.view.metadata['last-column-id']);
    this.schema = schema;
    this.updates.push(
      { action: 'add-schema', schema, 'last-column-id': last },
      { action: 'set-current-schema', 'schema-id': LAST_ADDED },
    );
  }

  setProperties(properties: Properties): void {
    const changed = Object.entries(properties).filter(([name, value]) => this.view.metadata.properties[name] !== value);
    if (changed.length > 0) this.updates.push({ action: 'set-properties', updates: Object.fromEntries(changed) });
  }

  /** A catalog guards branches and not properties, so a change that sets the ledger must also add a snapshot. */
  setLedger(files: TableFile[]): void {
    const slim = files.map(({ path, rows, size, highest }) => ({ path, rows, size, highest }));
    if (files.length + this.view.ledger.length > 0) this.setProperties({ [PROPERTY.ledger]: JSON.stringify(slim) });
  }

  async advance(delta: Delta): Promise<void> {
    await this.snapshot(MAIN, this.view.main, delta);
  }

  /** Nobody travels back in the staging branch, so it keeps only its newest snapshot. */
  async stage(delta: Delta): Promise<void> {
    await this.snapshot(STAGING, this.view.staged, delta);
    this.expire(this.view.staged.snapshot ? [this.view.staged.snapshot] : []);
  }

  /** Adds a snapshot that changes nothing, so that every concurrent commit conflicts with this one. */
  touch(): Promise<void> {
    return this.view.main.snapshot ? this.advance({ isRewrite: true }) : this.stage({ isRewrite: true });
  }

  endStaging(): void {
    const { snapshot } = this.view.staged;
    if (!snapshot) return;
    this.updates.push({ action: 'remove-snapshot-ref', 'ref-name': STAGING });
    this.expire([snapshot]);
  }

  expire(snapshots: Snapshot[]): void {
    const ids = snapshots.map((snapshot): Id => snapshot['snapshot-id']);
    if (ids.length > 0) this.updates.push({ action: 'remove-snapshots', 'snapshot-ids': ids });
  }

  private async snapshot(ref: string, base: Contents, delta: Delta): Promise<void> {
    const { metadata, folder } = this.view;
    const stamp: Stamp = {
      'snapshot-id': randomInt(1, 2 ** 48),
      'parent-snapshot-id': base.snapshot?.['snapshot-id'],
      'sequence-number': ++this.sequence,
      'timestamp-ms': nextTimeOf(metadata),
      'schema-id': this.schema['schema-id'],
    };
    const manifests = await Promise.all(
      [DATA, POSITION_DELETES].map((content) => this.manifests(content, base, delta, stamp)),
    );
    const list = await folder.write('manifest', [encodeManifestList(manifests.flat(), stamp)]);
    this.updates.push(
      { action: 'add-snapshot', snapshot: { ...stamp, 'manifest-list': list, summary: summaryOf(base, delta) } },
      {
        ...metadata.refs[ref],
        action: 'set-snapshot-ref',
        'ref-name': ref,
        'snapshot-id': stamp['snapshot-id'],
        type: 'branch',
      },
    );
  }

  private async manifests(content: number, base: Contents, delta: Delta, stamp: Stamp): Promise<ManifestFile[]> {
    const { folder } = this.view;
    const removed = new Set(delta.removed);
    const own = base.manifests.filter(({ listed, files }) => listed.content === content && files.length > 0);
    const [added = [], adopted = []] = content === DATA ? [delta.data, delta.adopted] : [delta.deletes];
    const isTouched = ({ files }: Manifest): boolean => files.some(({ path }) => removed.has(path));
    if (added.length + adopted.length === 0 && !own.some(isTouched)) return own.map(({ listed }) => listed);

    const reopened = own.filter((manifest) => isTouched(manifest) || manifest.files.length < FULL_MANIFEST);
    const manifests = own.filter((manifest) => !reopened.includes(manifest)).map(({ listed }) => listed);
    const [snapshot_id, sequence] = [stamp['snapshot-id'], stamp['sequence-number']];
    const asAdded = { status: ADDED, snapshot_id, sequence_number: sequence, file_sequence_number: sequence };
    let entries: ManifestEntry[] = [];
    for (const manifest of [...reopened, ...adopted]) {
      const isAdopted = adopted.includes(manifest);
      for (const entry of await liveEntriesOf(folder, manifest.listed)) {
        const { file_path: path, record_count: rows, file_size_in_bytes: size } = entry.data_file;
        if (!removed.has(path)) entries.push({ ...entry, ...(isAdopted ? asAdded : { status: EXISTING }) });
        // Its statistics go, since they hold values of rows that may be being erased.
        else if (!isAdopted)
          entries.push({
            ...entry,
            status: DELETED,
            snapshot_id,
            data_file: dataFileOf({ path, rows, size }, content),
          });
      }
      if (entries.length < FULL_MANIFEST) continue;
      manifests.push(await this.manifest(entries, content, stamp));
      entries = [];
    }
    entries.push(...added.map((file) => ({ ...asAdded, data_file: dataFileOf(file, content) })));
    return entries.length > 0 ? [...manifests, await this.manifest(entries, content, stamp)] : manifests;
  }

  private async manifest(entries: ManifestEntry[], content: number, stamp: Stamp): Promise<ManifestFile> {
    const { metadata, folder } = this.view;
    const spec = metadata['partition-specs'].find((each) => each['spec-id'] === metadata['default-spec-id'])!;
    if (spec.fields.length > 0) throw foreignChange(metadata.location, 'partitions');
    const bytes = encodeManifest(entries, content, this.schema, spec['spec-id']);
    const live = entries.filter(({ status }) => status !== DELETED);
    return {
      manifest_path: await folder.write('manifest', [bytes]),
      manifest_length: bytes.length,
      partition_spec_id: spec['spec-id'],
      content,
      sequence_number: stamp['sequence-number'],
      min_sequence_number: live.reduce((min, entry) => Math.min(min, entry.sequence_number), stamp['sequence-number']),
      added_snapshot_id: stamp['snapshot-id'],
      ...countsOf(entries),
    };
  }
}

function dataFileOf(
  { path, rows, size, metrics }: TableFile & { metrics?: Metrics },
  content: number,
): ManifestEntry['data_file'] {
  return {
    ...metrics,
    content,
    file_path: path,
    file_format: 'PARQUET',
    partition: {},
    record_count: rows,
    file_size_in_bytes: size,
  };
}

function summaryOf(
  base: Contents,
  { data = [], deletes = [], adopted = [], removed = [], isRewrite }: Delta,
): Snapshot['summary'] {
  const gone = new Set(removed);
  const stays = ({ path }: TableFile): boolean => !gone.has(path);
  const added = [...data, ...adopted.flatMap(({ files }) => files).filter(stays)];
  const dropped = base.data.filter((file) => !stays(file));
  const [allData, allDeletes] = [
    [...base.data.filter(stays), ...added],
    [...base.deletes.filter(stays), ...deletes],
  ];
  const sum = (files: TableFile[], of: 'rows' | 'size'): number => files.reduce((total, file) => total + file[of], 0);
  const counts = {
    'added-data-files': added.length,
    'added-records': sum(added, 'rows'),
    'added-delete-files': deletes.length,
    'deleted-data-files': dropped.length,
    'deleted-records': sum(dropped, 'rows'),
    'total-data-files': allData.length,
    'total-delete-files': allDeletes.length,
    'total-records': sum(allData, 'rows'),
    'total-position-deletes': sum(allDeletes, 'rows'),
    'total-equality-deletes': 0,
    'total-files-size': sum([...allData, ...allDeletes], 'size'),
  };
  const onlyAdds = dropped.length + deletes.length === 0;
  const operation = isRewrite ? 'replace' : onlyAdds ? 'append' : added.length > 0 ? 'overwrite' : 'delete';
  return { operation, ...Object.fromEntries(Object.entries(counts).map(([name, count]) => [name, String(count)])) };
}
