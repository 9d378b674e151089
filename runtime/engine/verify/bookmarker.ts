import { promisify } from 'node:util';
import { deflateRaw, inflateRaw } from 'node:zlib';
import { bytes } from '../../../crds/index.js';
import type { Packed } from '../../formats/fingerprints/packed.js';
import { digest } from '../../model/digest.js';
import { Transient } from '../../model/errors.js';
import { ChunksVoid } from '../../model/source.js';
import { type Bookmark, dropBookmarks, moveBookmark, readBlock, readBookmark } from '../../store/bookmarks.js';
import type { TableRow } from '../../store/rows.js';
import { readTable } from '../../store/tables.js';
import type { Capture } from '../capture/capture.js';

/** Progress is saved this often, so a restart repeats at most this much reading. */
const SAVE_MS = 2000;
/** The share of `state.size` for one table's fingerprints. Rows beyond it are read again after a restart. */
const STORE_PART = 0.15;
/** A bookmark with blocks of another format is given up. */
const BLOCK_FORMAT = 3;

export type Place = Omit<Bookmark, 'basis' | 'blocks' | 'bytes'>;

/** Keeps the fingerprints that were read of one table in the store, so that any pod can go on from there. */
export class Bookmarker {
  private readonly basis: string;
  private unsaved: Packed[] = [];
  private savedAt = performance.now();
  private blocks = 0;
  private bytes = 0;
  private readonly mostBytes: number;

  constructor(
    private readonly capture: Capture,
    private readonly row: TableRow,
    private readonly onSaved: () => void,
  ) {
    this.basis = digest(BLOCK_FORMAT, row.asked, row.definition, row.address, row.shape, row.schemaId);
    this.mostBytes = bytes(capture.flow.pod.plan.publisher.spec.state.size) * STORE_PART;
  }

  /** Hands over what an earlier reading stored, and tells where it stopped. */
  async restore(take: (expected: Packed) => void): Promise<Place | undefined> {
    const { capture, row } = this;
    const bookmark = await readBookmark(capture.flow.db, row);
    if (!bookmark) return undefined;
    if (bookmark.basis !== this.basis || bookmark.variation <= row.gapVariation) return this.discard();
    while (this.blocks < bookmark.blocks) {
      capture.signal.throwIfAborted();
      const block = await readBlock(capture.flow.db, row, ++this.blocks);
      if (!block) throw new ChunksVoid();
      take(await promisify(inflateRaw)(block));
    }
    this.savedAt = performance.now();
    this.bytes = bookmark.bytes;
    return bookmark;
  }

  add(expected: Packed): void {
    if (this.bytes <= this.mostBytes) this.unsaved.push(expected);
  }

  /** Saves progress, if it is time to. Call it when exactly the rows before `place` have been added. */
  async reach(place: Place): Promise<void> {
    if (this.bytes > this.mostBytes) return;
    if (place.chunks.length > 0 && performance.now() - this.savedAt < SAVE_MS) return;
    const { capture, row, basis } = this;
    const block = await promisify(deflateRaw)(Buffer.concat(this.unsaved.splice(0)), { level: 1 });
    const bookmark = { ...place, basis, blocks: ++this.blocks, bytes: (this.bytes += block.length) };
    await capture.write(async (tx) => {
      if ((await readTable(tx, row.flow, row.name))?.asked !== row.asked) throw tableChanged(row);
      await moveBookmark(tx, row, bookmark, block);
    });
    this.savedAt = performance.now();
    this.onSaved();
  }

  async discard(): Promise<undefined> {
    await this.capture.write((tx) => dropBookmarks(tx, this.row.flow, this.row.name));
    [this.unsaved, this.blocks, this.bytes] = [[], 0, 0];
  }
}

export function tableChanged({ name }: TableRow): Transient {
  return new Transient('TableChanged', `${name} was changed as a whole while it was compared. Verify it again.`);
}
