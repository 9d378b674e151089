import type { PgOutputRows, Reload, SourceTable } from '../../../model/source.js';
import { Scratch } from '../tables/scratch.js';

const ENTRY_HEADER = 12;
const BATCH_BYTES = 4 << 20;
const BATCH_KEYS = 10_000;
const BATCH_KEY_BYTES = 1 << 20;

/** The rows of one shape of a table, as pairs of offsets into the scratch buffer. */
interface Group {
  table: SourceTable;
  spans: number[];
  count: number;
  bytes: number;
}

export interface Gathered {
  rows: PgOutputRows[];
  /** Rows of which the log has only a part. */
  fetches: { table: SourceTable; keys: string[][] }[];
  reloads: Reload[];
}

/** The changes read since the last batch was staged. */
export class Changes {
  empty = true;
  full = false;

  private readonly scratch = new Scratch();
  private groups: Group[] = [];
  private readonly openGroups = new Map<string, Group>();
  private readonly fetches = new Map<string, { table: SourceTable; keys: Map<string, string[]> }>();
  private keyCount = 0;
  private keyBytes = 0;
  private readonly reloads = new Map<string, Reload>();
  private timeHigh = 0;
  private timeLow = 0;

  /** The commit time of the rows that follow is at `bytes[at]`. */
  setCommitTime(bytes: Buffer, at: number): void {
    this.timeHigh = bytes.readInt32BE(at);
    this.timeLow = bytes.readInt32BE(at + 4);
  }

  addRow(table: SourceTable, bytes: Buffer, start: number, end: number): void {
    const length = ENTRY_HEADER + end - start;
    const at = this.scratch.extend(length);
    const entries = this.scratch.bytes;
    entries.writeInt32BE(this.timeHigh, at);
    entries.writeInt32BE(this.timeLow, at + 4);
    entries.writeInt32BE(end - start, at + 8);
    bytes.copy(entries, at + ENTRY_HEADER, start, end);

    const group = this.groupOf(table);
    const { spans } = group;
    if (spans.at(-1) === at) spans[spans.length - 1] = this.scratch.length;
    else spans.push(at, this.scratch.length);
    group.count++;
    group.bytes += length;
    this.empty = false;
    this.full ||= this.scratch.length >= BATCH_BYTES;
  }

  addKey(table: SourceTable, key: string[]): void {
    // If the table's key has changed, the earlier keys are dropped: that change reloads the table anyway.
    const earlier = this.fetches.get(table.name);
    const sameKey = earlier && (earlier.table === table || earlier.table.key.join('\0') === table.key.join('\0'));
    const keys = sameKey ? earlier.keys : new Map<string, string[]>();
    const id = key.join('\0');
    this.fetches.set(table.name, { table, keys: keys.set(id, key) });
    this.keyBytes += id.length;
    this.empty = false;
    this.full ||= ++this.keyCount >= BATCH_KEYS || this.keyBytes >= BATCH_KEY_BYTES;
  }

  addGap(table: SourceTable, reason: string, message: string): void {
    this.reloads.set(table.name, { table: table.name, reason, message, gap: true });
    this.empty = false;
  }

  take(): Gathered {
    const isOneLargeGroup = this.groups.length === 1 && this.scratch.length >= BATCH_BYTES;
    const rows = this.groups.map((group): PgOutputRows => {
      const bytes = isOneLargeGroup ? this.scratch.handOver() : this.copyOf(group);
      return { format: 'pgoutput', table: group.table, count: group.count, bytes };
    });
    const fetches = [...this.fetches.values()].map(({ table, keys }) => ({ table, keys: [...keys.values()] }));
    const reloads = [...this.reloads.values()];

    if (!isOneLargeGroup) this.scratch.discard(this.scratch.length);
    this.groups = [];
    for (const map of [this.openGroups, this.fetches, this.reloads]) map.clear();
    this.keyCount = this.keyBytes = 0;
    this.empty = true;
    this.full = false;
    return { rows, fetches, reloads };
  }

  private copyOf({ spans, bytes: length }: Group): Buffer {
    const bytes = Buffer.allocUnsafeSlow(length);
    for (let index = 0, at = 0; index < spans.length; index += 2)
      at += this.scratch.bytes.copy(bytes, at, spans[index], spans[index + 1]);
    return bytes;
  }

  private groupOf(table: SourceTable): Group {
    const open = this.openGroups.get(table.name);
    if (open?.table === table) return open;
    const group = { table, spans: [], count: 0, bytes: 0 };
    this.openGroups.set(table.name, group);
    this.groups.push(group);
    return group;
  }
}
