import { randomUUID } from 'node:crypto';
import type { Field, RowGroup } from '../../../formats/parquet/columns/fields.js';
import { FileWriter } from '../../../formats/parquet/write/file.js';
import { type Content, FileMissing, type ObjectStore, type Range } from '../../../kit/object-stores/object-store.js';
import { SluiceError, Stalled, Transient } from '../../../model/errors.js';
import { release } from '../../../model/release.js';
import type { Version } from '../catalogs/catalog.js';
import { pathBelow } from '../catalogs/locations.js';
import type { Metrics } from '../format/manifests.js';
import { metricsOf } from '../format/metrics.js';

/** A Parquet file of a table. */
export interface TableFile {
  path: string;
  rows: number;
  size: number;
  /** The highest variation in it, where its statistics tell. */
  highest?: number;
  /** The sequence number from which on it is in the table. Unset until it is committed. */
  sequence?: number;
}

export interface NewFile extends TableFile {
  metrics: Metrics;
}

export type Kind = 'data' | 'deletes' | 'ledger' | 'manifest';

/** Spark's clean-up leaves a folder alone if its name begins with an underscore. */
const LEDGER = 'data/_sluice';
const ENDINGS = { data: '.parquet', deletes: '-deletes.parquet', ledger: '.parquet', manifest: '.avro' };

/**
 * Some stores take only `<UUID>-m<number>` as a manifest's name. So the UUID begins with a mark of Sluice and one of the
 * table, which may share its folder with a renamed predecessor. The number is the epoch.
 */
const MARK = '51c1ce00-';
const EPOCH = /-m(\d+)/;

export function highestIn({ upper_bounds }: Metrics, fieldId: number): number | undefined {
  const bound = upper_bounds?.find(({ key }) => key === fieldId)?.value;
  return bound && Number(bound.readBigInt64LE());
}

/** The files of one table, by the paths that its metadata has for them. */
export class Folder {
  private readonly store: ObjectStore;
  private readonly mark: string;

  constructor(
    private readonly version: Version,
    /** The files that Sluice writes are named after the table's epoch. */
    private readonly epoch: number,
    private readonly variationId: number,
    readonly signal: AbortSignal,
  ) {
    this.store = version.store;
    this.mark = MARK + version.metadata['table-uuid'].slice(-8).replace(/..../, '$&-');
  }

  bytes(path: string, range?: Range): Promise<Buffer> {
    return this.store.bytes(this.keyOf(path), this.signal, range).catch((error: unknown) => {
      if (!(error instanceof FileMissing) || !path.includes(LEDGER)) throw error;
      const fix =
        "If another engine took it for an orphan, unset the table's property sluice.ledger, and verify with --repair.";
      throw new Transient(error.reason, `${error.message} ${fix}`);
    });
  }

  async write(kind: Kind, content: Content): Promise<string> {
    const folder = kind === 'manifest' ? this.version.manifests : kind === 'ledger' ? LEDGER : 'data';
    const path = this.pathOf(
      `${folder}/${this.mark}${randomUUID().slice(this.mark.length)}-m${this.epoch}${ENDINGS[kind]}`,
    );
    await this.store.write(this.keyOf(path), content, this.signal);
    return path;
  }

  /** Gives no file if there are no rows. It uses the groups up. */
  async writeParquet(kind: Kind, fields: Field[], groups: RowGroup[] | AsyncIterable<RowGroup>): Promise<NewFile[]> {
    if (Array.isArray(groups) && groups.every(({ rows }) => rows === 0)) return [];
    const file = new FileWriter(fields);
    async function* streamed(): AsyncGenerator<Uint8Array> {
      yield* file.start();
      for await (const group of groups) {
        yield* file.add(group);
        free(group);
      }
      yield* file.end();
    }
    const path = await this.write(
      kind,
      Array.isArray(groups)
        ? [...file.start(), ...groups.flatMap((group) => file.add(group)), ...file.end()]
        : streamed(),
    );
    if (Array.isArray(groups)) groups.forEach(free);
    const rows = file.groups.reduce((sum, group) => sum + group.rows, 0);
    if (rows === 0) return this.remove(path).then(() => []);
    const metrics = metricsOf(file);
    return [{ path, rows, size: file.size, metrics, highest: highestIn(metrics, this.variationId) }];
  }

  remove(path: string): Promise<void> {
    return this.store.remove(this.keyOf(path), this.signal);
  }

  /** The files that Sluice wrote in earlier epochs, whether or not the table has them. */
  ofEarlierEpochs(): Promise<string[]> {
    return this.written((name) => name.startsWith(this.mark) && Number(EPOCH.exec(name)?.[1]) < this.epoch);
  }

  /** The files of tables that had this folder before, and were renamed or dropped without their files. */
  ofOtherTables(): Promise<string[]> {
    return this.written((name) => name.startsWith(MARK) && !name.startsWith(this.mark));
  }

  holds(path: string): boolean {
    return pathBelow(this.version.metadata.location, path) !== undefined;
  }

  keyOf(path: string): string {
    const { folder, metadata } = this.version;
    const below = pathBelow(metadata.location, path);
    if (below !== undefined) return folder ? `${folder}/${below}` : below;
    throw foreignChange(metadata.location, `the file ${path}, which lies outside its folder`);
  }

  /** Reports a failure to make sense of a file's bytes as damage to it. */
  async decoding<T>(path: string, work: () => T | Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (this.signal.aborted || (error instanceof SluiceError && error.reason !== 'InternalError')) throw error;
      throw new Stalled('FileDamaged', `${path} is damaged. Restore it, or remove the table to have it loaded again.`);
    }
  }

  private async written(isWanted: (name: string) => boolean): Promise<string[]> {
    const paths: string[] = [];
    for (const folder of ['data', LEDGER, this.version.manifests]) {
      const names = await this.store.names(this.keyOf(this.pathOf(folder)), this.signal);
      for (const name of names.filter(isWanted)) paths.push(this.pathOf(`${folder}/${name}`));
    }
    return paths;
  }

  private pathOf(below: string): string {
    return `${this.version.metadata.location.replace(/\/+$/, '')}/${below}`;
  }
}

function free({ bytes }: RowGroup): void {
  if (bytes.length > Buffer.poolSize) release(bytes);
}

export function foreignChange(location: string, change: string): Stalled {
  return new Stalled(
    'UnsupportedTable',
    `Another engine gave the table at ${location} ${change}. Undo that, or remove the table to have it loaded again.`,
  );
}
