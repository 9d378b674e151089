import { addRow, hasRow, noRows, type RowSet } from '../../../formats/parquet/row-set.js';
import { type Extent, readWords, rowsIn } from './extents.js';
import { bucketOf, ENTRY_WORDS, KEY_WORDS, ORDERED_BITS, POSITION, VARIATION_HIGH, VARIATION_LOW } from './keys.js';

/** A file whose rows or tombstones compete with others of the same key. */
export interface Contender {
  rows: number;
  segments: Extent[];
  /** The positions that are deleted already. */
  dead: Extent[];
  /** Only the keys of new files are looked at. */
  isNew: boolean;
  holdsTombstones: boolean;
}

export interface Losses {
  lost: RowSet;
  dead: RowSet;
}

/** The keys are judged in slices of about this many, so that memory does not grow with a load. */
const SLICE_KEYS = 2 ** 18;
/** In a table with many free slots, most lookups end at the first. */
const LEAST_SLOTS = 2 ** 16;
/** Reading a single entry costs about as much as reading this many in a row. */
const ENTRIES_PER_READ = 100;

const rowsOf = ({ words }: Extent): number => words / (1 + ENTRY_WORDS);

/**
 * Finds the rows that lose to another version of their key, for each file that has any. The highest variation wins.
 * Among equals a tombstone does, and then a new row.
 */
export function contest({ fd, files }: { fd: number; files: Contender[] }): (Losses | undefined)[] {
  const judge = new Judge(fd, files);
  const keys = files.reduce((sum, { rows, isNew }) => sum + (isNew ? rows : 0), 0);
  const bits = Math.min(Math.max(Math.ceil(Math.log2(keys / SLICE_KEYS)), 0), ORDERED_BITS);
  const spans = files.flatMap(({ segments }, file) => segments.map((segment) => ({ file, segment, from: 0, to: 0 })));
  for (let slice = 1; slice <= 2 ** bits; slice++) {
    for (const span of spans)
      [span.from, span.to] = [span.to, startOf(fd, span.segment, slice << (ORDERED_BITS - bits))];
    judge.judge(spans);
  }
  return judge.losses();
}

/** The first place in a segment whose hash is in this bucket or a later one. */
function startOf(fd: number, segment: Extent, bucket: number): number {
  let [low, high] = [0, rowsOf(segment)];
  if (bucket === 2 ** ORDERED_BITS) return high;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (bucketOf(readWords(fd, segment, middle, 1)[0]!) < bucket) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The part of a segment that lies in the present slice. */
interface Span {
  file: number;
  segment: Extent;
  from: number;
  to: number;
}

const FILE = ENTRY_WORDS;
const LEADER_WORDS = ENTRY_WORDS + 1;

class Judge {
  private readonly lost: (RowSet | undefined)[] = [];
  private readonly dead: (RowSet | undefined)[] = [];
  private readonly ranks: number[];
  // A hash table with open addressing. Each slot has a hash, and the place of its key's leading entry.
  private readonly memory = {
    slots: new Room(),
    places: new Room(),
    leaders: new Room(),
    hashes: new Room(),
    entries: new Room(),
  };
  private slots: Int32Array = new Int32Array();
  private places: Int32Array = new Int32Array();
  private leaders: Int32Array = new Int32Array();
  private used = 0;

  constructor(
    private readonly fd: number,
    private readonly files: Contender[],
  ) {
    this.ranks = files.map(({ isNew, holdsTombstones }) => (holdsTombstones ? 2 : Number(isNew)));
  }

  judge(spans: Span[]): void {
    const filled = spans.filter(({ from, to }) => to > from);
    const fresh = filled.filter(({ file }) => this.files[file]!.isNew);
    const keys = fresh.reduce((sum, { from, to }) => sum + to - from, 0);
    const size = Math.max(2 ** Math.ceil(Math.log2(keys * 2)), LEAST_SLOTS);
    this.slots = this.memory.slots.for(size).fill(0);
    this.places = this.memory.places.for(size);
    this.leaders = this.memory.leaders.for(keys * LEADER_WORDS);
    this.used = 0;
    for (const span of fresh) this.enter(span);
    for (const span of filled) if (!this.files[span.file]!.isNew) this.challenge(span);
  }

  losses(): (Losses | undefined)[] {
    return this.files.map((_, file) => this.lost[file] && { lost: this.lost[file], dead: this.deadIn(file) });
  }

  private enter(span: Span): void {
    const [hashes, entries] = [this.hashesOf(span), this.entriesOf(span, 0, span.to - span.from)];
    for (let at = 0; at < hashes.length; at++) {
      const slot = this.slotOf(hashes[at]!, entries, at * ENTRY_WORDS);
      if (this.slots[slot] !== 0) {
        this.meet(this.places[slot]!, span.file, entries, at * ENTRY_WORDS);
        continue;
      }
      this.slots[slot] = hashes[at]!;
      this.lead((this.places[slot] = LEADER_WORDS * this.used++), span.file, entries, at * ENTRY_WORDS);
    }
  }

  private challenge(span: Span): void {
    const hashes = this.hashesOf(span);
    const matches = matchesIn(this.slots, hashes);
    const all = matches.length * ENTRIES_PER_READ > hashes.length ? this.entriesOf(span, 0, hashes.length) : undefined;
    for (const match of matches) {
      const entries = all ?? this.entriesOf(span, match, 1);
      const at = all ? match * ENTRY_WORDS : 0;
      const slot = this.slotOf(hashes[match]!, entries, at);
      if (this.slots[slot] !== 0 && !hasRow(this.deadIn(span.file), entries[at + POSITION]!))
        this.meet(this.places[slot]!, span.file, entries, at);
    }
  }

  /** The slot of an entry's key, or else the free one where it belongs. */
  private slotOf(hash: number, entries: Int32Array, at: number): number {
    const { slots, places, leaders } = this;
    for (let slot = hash & (slots.length - 1); ; slot = (slot + 1) & (slots.length - 1)) {
      if (slots[slot] === 0) return slot;
      if (slots[slot] !== hash) continue;
      let word = 0;
      while (word < KEY_WORDS && leaders[places[slot]! + word] === entries[at + word]) word++;
      if (word === KEY_WORDS) return slot;
    }
  }

  private meet(leader: number, file: number, entries: Int32Array, at: number): void {
    const { leaders, ranks } = this;
    const margin =
      entries[at + VARIATION_HIGH]! - leaders[leader + VARIATION_HIGH]! ||
      (entries[at + VARIATION_LOW]! >>> 0) - (leaders[leader + VARIATION_LOW]! >>> 0) ||
      ranks[file]! - ranks[leaders[leader + FILE]!]!;
    if (margin < 0) return this.lose(file, entries[at + POSITION]!);
    this.lose(leaders[leader + FILE]!, leaders[leader + POSITION]!);
    this.lead(leader, file, entries, at);
  }

  private lead(leader: number, file: number, entries: Int32Array, at: number): void {
    for (let word = 0; word < ENTRY_WORDS; word++) this.leaders[leader + word] = entries[at + word]!;
    this.leaders[leader + FILE] = file;
  }

  private lose(file: number, position: number): void {
    const { rows, holdsTombstones } = this.files[file]!;
    if (!holdsTombstones) addRow((this.lost[file] ??= noRows(rows)), position);
  }

  private deadIn(file: number): RowSet {
    return (this.dead[file] ??= rowsIn(this.fd, this.files[file]!.dead, this.files[file]!.rows));
  }

  private hashesOf({ segment, from, to }: Span): Int32Array {
    return readWords(this.fd, segment, from, to - from, this.memory.hashes.for(to - from));
  }

  private entriesOf({ segment, from }: Span, first: number, count: number): Int32Array {
    const [start, words] = [rowsOf(segment) + (from + first) * ENTRY_WORDS, count * ENTRY_WORDS];
    return readWords(this.fd, segment, start, words, this.memory.entries.for(words));
  }
}

/** The places of the hashes that the table has. This loop runs over every row of a table, for every commit. */
function matchesIn(slots: Int32Array, hashes: Int32Array): number[] {
  const mask = slots.length - 1;
  const matches: number[] = [];
  for (let at = 0; at < hashes.length; at++) {
    const hash = hashes[at]!;
    let slot = hash & mask;
    while (slots[slot] !== 0 && slots[slot] !== hash) slot = (slot + 1) & mask;
    if (slots[slot] !== 0) matches.push(at);
  }
  return matches;
}

/** Memory that is used again and again, so that the garbage collector has nothing to fall behind with. */
class Room {
  private words = new Int32Array();

  for(count: number): Int32Array<ArrayBuffer> {
    if (count > this.words.length) this.words = new Int32Array(Math.ceil(count * 1.1));
    return this.words.subarray(0, count);
  }
}
