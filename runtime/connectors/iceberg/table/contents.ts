import pLimit from 'p-limit';
import {
  DATA,
  decodeManifest,
  decodeManifestList,
  DELETED,
  type ManifestEntry,
  type ManifestFile,
  POSITION_DELETES,
} from '../format/manifests.js';
import type { Snapshot } from '../format/metadata.js';
import { type Folder, highestIn, type TableFile } from './folder.js';

/** How many small files are read or removed at once. */
export const AT_ONCE = 8;

export interface Manifest {
  listed: ManifestFile;
  /** Those that are in the snapshot, without their statistics. */
  files: TableFile[];
  /** Something in it that Sluice cannot keep right. */
  oddity?: string;
}

/** The files of a snapshot. */
export interface Contents {
  snapshot?: Snapshot;
  manifests: Manifest[];
  data: TableFile[];
  deletes: TableFile[];
}

export function contentsOf(manifests: Manifest[], snapshot?: Snapshot): Contents {
  const filesOf = (content: number): TableFile[] =>
    manifests.flatMap(({ listed, files }) => (listed.content === content ? files : []));
  return { snapshot, manifests, data: filesOf(DATA), deletes: filesOf(POSITION_DELETES) };
}

export function listedIn(folder: Folder, snapshot: Snapshot): Promise<ManifestFile[]> {
  const path = snapshot['manifest-list'];
  return folder.decoding(path, async () => decodeManifestList(await folder.bytes(path)));
}

export async function liveEntriesOf(folder: Folder, listed: ManifestFile): Promise<ManifestEntry[]> {
  const path = listed.manifest_path;
  const entries = await folder.decoding(path, async () => decodeManifest(await folder.bytes(path), listed));
  return entries.filter(({ status }) => status !== DELETED);
}

/** Files never change, so whatever `known` has is not read again. */
export async function readContents(
  folder: Folder,
  snapshot: Snapshot | undefined,
  variationId: number,
  known: Contents[],
): Promise<Contents> {
  if (!snapshot) return contentsOf([]);
  const same = known.find((contents) => contents.snapshot?.['manifest-list'] === snapshot['manifest-list']);
  if (same) return same;
  const byPath = new Map(known.flatMap(({ manifests }) => manifests.map((each) => [each.listed.manifest_path, each])));
  const read = async (listed: ManifestFile): Promise<Manifest> =>
    byPath.get(listed.manifest_path) ?? manifestOf(listed, await liveEntriesOf(folder, listed), variationId);
  return contentsOf(await pLimit(AT_ONCE).map(await listedIn(folder, snapshot), read), snapshot);
}

function manifestOf(listed: ManifestFile, entries: ManifestEntry[], variationId: number): Manifest {
  const files = entries.map(({ data_file: file, sequence_number: sequence }) => ({
    path: file.file_path,
    rows: file.record_count,
    size: file.file_size_in_bytes,
    highest: highestIn(file, variationId),
    sequence,
  }));
  return { listed, files, oddity: entries.map(oddityOf).find(Boolean) };
}

function oddityOf({ data_file: { content, file_format, partition } }: ManifestEntry): string | undefined {
  if (content > POSITION_DELETES) return 'equality deletes';
  if (file_format.toUpperCase() !== 'PARQUET') return 'files that are not Parquet';
  return Object.keys(partition).length > 0 ? 'partitions' : undefined;
}
