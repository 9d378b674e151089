import pLimit from 'p-limit';
import { millis } from '../../../../crds/units.js';
import { FileMissing } from '../../../kit/object-stores/object-store.js';
import type { Settled } from '../../../model/destination.js';
import { headOf, MAIN, type Metadata, type Snapshot, STAGING } from '../format/metadata.js';
import type { Change } from '../table/change.js';
import { AT_ONCE, listedIn, liveEntriesOf } from '../table/contents.js';
import type { Folder } from '../table/folder.js';
import type { Table } from '../table/table.js';
import { flowsOf, PROPERTY, type View } from '../table/view.js';

/** Whatever the retention, a query has this long to finish on the snapshot that it began with. */
const READERS_GRACE_MS = millis('10m');
/** Finding the files to remove reads every manifest, so it is done only a few times in each retention period. */
const ROUNDS_PER_RETENTION = 7;

/** Expires old snapshots, and removes their files and those that killed writers left. */
export async function tidy(table: Table, retentionMs: number, signal: AbortSignal): Promise<void> {
  const keptMs = Math.max(retentionMs, READERS_GRACE_MS);
  const expired = await table.update(signal, async (view, change) => {
    const { metadata } = view;
    const [at, sequence] = JSON.parse(metadata.properties[PROPERTY.tidied] ?? '[0,0]') as [number, number];
    if (Math.abs(Date.now() - at) < keptMs / ROUNDS_PER_RETENTION) return undefined;
    const old = supersededBefore(metadata, Date.now() - keptMs);
    if (old.length === 0 && sequence === metadata['last-sequence-number']) return undefined;
    await nextEpoch(view, change, old);
    return old;
  });
  if (expired) await removeUnused(await table.load(signal), expired);
}

/** A snapshot counts from when the next took its place, so the table can be read as it was at any time since. */
function supersededBefore(metadata: Metadata, time: number): Snapshot[] {
  const named = new Set(Object.keys(metadata.refs).map((ref) => headOf(metadata, ref)));
  const history = metadata.snapshots
    .filter((snapshot) => snapshot !== headOf(metadata, STAGING))
    .sort((a, b) => a['sequence-number'] - b['sequence-number']);
  const head = headOf(metadata, MAIN);
  const endOf = (at: number): number =>
    Math.max(history[at]!['timestamp-ms'], (history[at + 1] ?? head)?.['timestamp-ms'] ?? 0);
  return history.filter((snapshot, at) => !named.has(snapshot) && endOf(at) < time);
}

export async function nextEpoch(view: View, change: Change, expired: Snapshot[]): Promise<void> {
  await change.touch();
  change.expire(expired);
  change.setProperties({
    [PROPERTY.epoch]: String(view.epoch + 1),
    [PROPERTY.tidied]: JSON.stringify([Date.now(), change.sequence]),
  });
}

/** Removes Sluice's files of earlier epochs, and anyone's files of these snapshots, unless the table still has a use for them. */
export async function removeUnused(view: View, expired: Snapshot[], retained = view.metadata.snapshots): Promise<void> {
  const { folder } = view;
  const used = await filesOf(folder, retained, (error) => Promise.reject(error));
  for (const { path } of view.ledger) used.add(path);
  const keys = new Set([...used].filter((path) => folder.holds(path)).map((path) => folder.keyOf(path)));
  const skipMissing = (error: unknown): Promise<[]> =>
    error instanceof FileMissing ? Promise.resolve([]) : Promise.reject(error);
  // Data goes before the manifests that name it, so that an interrupted removal can still find the rest.
  const candidates = [
    ...[...(await filesOf(folder, expired, skipMissing))].reverse(),
    ...(await folder.ofEarlierEpochs()),
  ];
  const unused = [...new Set(candidates)].filter((path) => folder.holds(path) && !keys.has(folder.keyOf(path)));
  await pLimit(AT_ONCE).map(unused, (path) => folder.remove(path));
}

/** The manifest lists, manifests and files of these snapshots, each after the one that names it. */
async function filesOf(
  folder: Folder,
  snapshots: Snapshot[],
  onError: (error: unknown) => Promise<[]>,
): Promise<Set<string>> {
  const paths = new Set<string>();
  await pLimit(AT_ONCE).map(snapshots, async (snapshot) => {
    paths.add(snapshot['manifest-list']);
    for (const listed of await listedIn(folder, snapshot).catch(onError)) {
      if (paths.has(listed.manifest_path)) continue;
      paths.add(listed.manifest_path);
      for (const entry of await liveEntriesOf(folder, listed).catch(onError)) paths.add(entry.data_file.file_path);
    }
  });
  return paths;
}

/** Drops the files of the ledger that guard only against messages which can no longer arrive. */
export function pruneLedger(table: Table, { flows, below, before }: Settled, signal: AbortSignal): Promise<void> {
  return table.update(signal, async (view, change) => {
    const known = [...flows, ...(view.claim.writers?.replaced ?? [])];
    // Staged rows have yet to meet the tombstones.
    if (view.staged.snapshot || !flowsOf(view).every((flow) => known.includes(flow))) return;
    const needed = view.ledger.filter(({ highest }) => highest! >= (view.key.length > 0 ? below : before * 1000));
    // Each pruning is a snapshot, so one small file waits for company.
    if (view.ledger.length - needed.length < 2) return;
    change.setLedger(needed);
    await change.touch();
  });
}
