import { totalLength } from '../../model/lists.js';
import { COLUMN_BYTES, type Kind, LABEL_OFFSET } from './assembly/base/kinds.js';
import { newRoutines, type Routines } from './routines.js';

const PAGE_BYTES = 1 << 16;
/** The routines read and write whole words, so a little past the end of what they are given. */
const MARGIN_BYTES = 128;
/** Enough for a few tables and rows of cells. */
const ROOM_PER_COLUMN = 8 * COLUMN_BYTES;
/** Memory never shrinks, so one that has grown beyond this is not used again. */
const MOST_KEPT_BYTES = 32 << 20;

/** What the routines are told of a column. */
export interface ColumnFacts {
  cell?: number;
  kind?: Kind;
  width?: number;
  precision?: number;
  scale?: number;
  label?: { length: number; words: number[] };
}

export interface Needs {
  /** The parts of the text to work on, which are copied in. */
  text: Uint8Array[];
  columns?: number;
  /** All the bytes that will be asked for, apart from tables and single rows of cells. */
  room?: number;
}

/** Routines with their memory, and lasting views of it. */
class Machine {
  readonly routines = newRoutines();
  readonly text = this.routines.TEXT.value;
  buffer!: ArrayBuffer;
  integers!: Int32Array;
  words!: Float64Array;
  results!: Int32Array;
  window!: { bytes: Buffer; view: DataView };

  constructor() {
    this.look();
  }

  growTo(size: number): void {
    if (size <= this.buffer.byteLength) return;
    this.routines.memory.grow(Math.ceil((size - this.buffer.byteLength) / PAGE_BYTES));
    this.look();
  }

  private look(): void {
    const { memory, RESULTS, WINDOW, WINDOW_BYTES } = this.routines;
    const buffer = (this.buffer = memory.buffer);
    this.integers = new Int32Array(buffer);
    this.words = new Float64Array(buffer);
    this.results = new Int32Array(buffer, RESULTS.value, 2);
    this.window = {
      bytes: Buffer.from(buffer, WINDOW.value, WINDOW_BYTES.value),
      view: new DataView(buffer, WINDOW.value, WINDOW_BYTES.value),
    };
  }
}

/** A text in the memory of the WebAssembly routines, with room for all else that they work on. */
export class Workspace {
  readonly routines: Routines;
  readonly bytes: Buffer;
  readonly view: DataView;
  /** What the last routine had to tell besides the number that it returned. */
  readonly results: Int32Array;
  /** Where routines leave the values that they have converted. */
  readonly window: Machine['window'];
  private free: number;

  constructor(
    private readonly machine: Machine,
    { text, columns = 0, room = 0 }: Needs,
  ) {
    const size = totalLength(text);
    machine.growTo(machine.text + size + columns * ROOM_PER_COLUMN + room + PAGE_BYTES);
    ({ routines: this.routines, results: this.results, window: this.window } = machine);
    this.free = machine.text;
    this.bytes = this.buffer(size);
    this.view = new DataView(machine.buffer, machine.text, size);
    let at = 0;
    for (const part of text) {
      this.bytes.set(part, at);
      at += part.length;
    }
  }

  /** Like `integers`, it holds whatever earlier work has left there. */
  buffer(length: number): Buffer {
    return Buffer.from(this.machine.buffer, this.take(length), length);
  }

  integers(count: number): Int32Array {
    return new Int32Array(this.machine.buffer, this.take(4 * count), count);
  }

  /** Lays out columns as `assembly/base/columns.ts` reads them, and returns their address. */
  table(columns: ColumnFacts[]): number {
    const table = this.take(columns.length * COLUMN_BYTES);
    columns.forEach((facts, index) => this.describe(table + index * COLUMN_BYTES, facts));
    return table;
  }

  /** The room that `work` takes is free again afterwards. */
  briefly(work: () => void): void {
    const { free } = this;
    work();
    this.free = free;
  }

  /** A copy of what a routine has written at this address. */
  copyOf(address: number, length: number): Uint8Array {
    return new Uint8Array(this.machine.buffer, address, length).slice();
  }

  private describe(address: number, { cell, kind, width, precision, scale, label }: ColumnFacts): void {
    const { integers, words } = this.machine;
    const fits = label !== undefined && LABEL_OFFSET + label.length <= COLUMN_BYTES;
    integers.set([cell ?? 0, kind ?? 0, width ?? 0, precision ?? 0, scale ?? 0, fits ? label.length : 0], address / 4);
    if (fits) words.set(label.words, (address + LABEL_OFFSET) / 8);
  }

  private take(length: number): number {
    const address = this.free;
    this.free += Math.ceil((length + MARGIN_BYTES) / 64) * 64;
    return address;
  }
}

const idle: Machine[] = [];

/** The memory is used again once `work` returns, so nothing that it keeps may be a view of it. */
export function inWorkspace<T>(needs: Needs, work: (space: Workspace) => T): T {
  const machine = idle.pop() ?? new Machine();
  try {
    return work(new Workspace(machine, needs));
  } finally {
    if (machine.buffer.byteLength <= MOST_KEPT_BYTES) idle.push(machine);
  }
}
