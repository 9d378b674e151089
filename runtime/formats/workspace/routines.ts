import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { Order } from './assembly/base/kinds.js';

/** Where something lies in the routines' memory: the `byteOffset` of its array. */
type Address = number;
type Constant = { value: number };

/** What `assembly/index.ts` exports. Each is described where it is defined. */
export interface Routines {
  memory: { buffer: ArrayBuffer; grow(pages: number): void };
  TEXT: Constant;
  RESULTS: Constant;
  WINDOW: Constant;
  WINDOW_BYTES: Constant;
  DEFLATED: Constant;
  deflate(size: number): number;
  cutLine(from: number, count: number, starts: Address, ends: Address): number;
  cutTuple(from: number, limit: number, count: number, starts: Address, ends: Address): number;
  writeProperties(
    table: Address,
    first: number,
    count: number,
    starts: Address,
    ends: Address,
    from: Address,
    limit: Address,
  ): number;
  readProperties(
    table: Address,
    first: number,
    count: number,
    starts: Address,
    ends: Address,
    from: number,
    size: number,
  ): number;
  endOfFlatObject(table: Address, from: number, size: number): number;
  wholeAt(start: number, end: number): number;
  writePlain(
    column: Address,
    rows: Address,
    first: number,
    count: number,
    starts: Address,
    ends: Address,
    cellsInRow: number,
  ): number;
  writeFields(
    table: Address,
    fieldsInRow: number,
    rows: Address,
    first: number,
    count: number,
    starts: Address,
    ends: Address,
    cellsInRow: number,
  ): number;
  findBounds(order: Order, width: number, size: number): number;
  isBefore(order: Order, one: number, oneEnd: number, other: number, otherEnd: number): 0 | 1;
  hashCells(table: Address, first: number, count: number, starts: Address, ends: Address): number;
  hashText(cell: number, size: number): number;
}

/** Node's types leave it out. */
declare const WebAssembly: {
  Module: new (code: Buffer) => object;
  Instance: new (module: object) => { exports: Routines };
};

let compiled: object | undefined;

/** The routines, with a memory of their own. */
export function newRoutines(): Routines {
  compiled ??= new WebAssembly.Module(readFileSync(createRequire(import.meta.url).resolve('#routines')));
  return new WebAssembly.Instance(compiled).exports;
}
