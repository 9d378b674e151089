import { MOST_DEFLATED_BYTES } from '../kinds';
import { byteAt } from '../text';
import { alignOutput, Bits, bitsOf, joined, put, startOutput } from './bits';
import { fitCode } from './huffman';

// One block with dynamic codes, as in section 3.2.7 of RFC 1951.

export const WINDOW: u32 = 32_768;
export const SHORTEST_MATCH: u32 = 5;
/** One less than the format allows, whose longest has a symbol out of the pattern. */
const LONGEST_MATCH: u32 = 257;
const LEAST_LENGTH: u32 = 3;
const END_OF_BLOCK = 256;
const FIRST_LENGTH = 257;
/** So that four words fit into `Bits`. */
const LONGEST_WORD: u8 = 14;
const HEADER_ORDER: StaticArray<u8> = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/** Each code holds the counts of its symbols until it is fitted. */
const mainCode = new StaticArray<u32>(286);
const distanceCode = new StaticArray<u32>(30);
const headerCode = new StaticArray<u32>(19);

/** Each match takes eight bytes: its start, and its length and distance above the least ones. */
const MATCHES = memory.data(8 * (MOST_DEFLATED_BYTES / SHORTEST_MATCH + 1), 16);
let matchesEnd: u32 = 0;
let countedTo: u32 = 0;

export function startBlock(): void {
  matchesEnd = countedTo = 0;
  mainCode.fill(0);
  distanceCode.fill(0);
  headerCode.fill(0);
}

/** The bytes since the last match become literals. */
export function addMatch(start: u32, length: u32, distance: u32): void {
  countLiteralsTo(start);
  countedTo = start + length;
  for (let at = start; at < countedTo; matchesEnd += 8) {
    const left = countedTo - at;
    const part = left > LONGEST_MATCH ? min(LONGEST_MATCH, left - SHORTEST_MATCH) : left;
    store<u32>(matchesEnd, at, MATCHES);
    store<u16>(matchesEnd, part - LEAST_LENGTH, MATCHES + 4);
    store<u16>(matchesEnd, distance - 1, MATCHES + 6);
    mainCode[FIRST_LENGTH + symbolOf(part - LEAST_LENGTH, 2)]++;
    distanceCode[symbolOf(distance - 1, 1)]++;
    at += part;
  }
}

/** Writes the block and a sync flush, and returns their size. */
export function endBlock(end: u32): u32 {
  countLiteralsTo(end);
  mainCode[END_OF_BLOCK] = 1;
  fitCode(mainCode, LONGEST_WORD);
  fitCode(distanceCode, LONGEST_WORD);
  startOutput();
  putHeader();
  putBody(end);
  put(mainCode[END_OF_BLOCK]);
  // The flush is an empty stored block.
  put(bitsOf(0, 3));
  alignOutput();
  put(bitsOf(0xffff0000, 32));
  return alignOutput();
}

function countLiteralsTo(end: u32): void {
  const counts = mainCode;
  for (let at = countedTo; at < end; at++) counts[byteAt(at)]++;
}

/** A symbol tells the size of a length or distance, and `kept` bits after its highest. The others follow as they are. */
function symbolOf(value: u32, kept: u32): u32 {
  const extra = extraBitsOf(value, kept);
  return (extra << kept) + (value >> extra);
}

function extraBitsOf(value: u32, kept: u32): u32 {
  return 31 - kept - clz(value | (1 << kept));
}

function withExtraBits(word: Bits, value: u32, kept: u32): Bits {
  const extra = extraBitsOf(value, kept);
  return joined(word, bitsOf(value & ((1 << extra) - 1), extra));
}

/** The length of the word of a symbol, counted through both codes. */
function wordLength(symbol: i32): u32 {
  return (symbol < mainCode.length ? mainCode[symbol] : distanceCode[symbol - mainCode.length]) & 63;
}

function putHeader(): void {
  const symbols = mainCode.length + distanceCode.length;
  for (let symbol = 0; symbol < symbols; symbol++) headerCode[wordLength(symbol)]++;
  fitCode(headerCode, 7);
  // Not the last block, and with codes of its own.
  put(bitsOf(0b100, 3));
  put(bitsOf(mainCode.length - FIRST_LENGTH, 5));
  put(bitsOf(distanceCode.length - 1, 5));
  put(bitsOf(headerCode.length - 4, 4));
  for (let at = 0; at < HEADER_ORDER.length; at++) put(bitsOf(headerCode[HEADER_ORDER[at]] & 63, 3));
  for (let symbol = 0; symbol < symbols; symbol++) put(headerCode[wordLength(symbol)]);
}

function putBody(end: u32): void {
  for (let match: u32 = 0, at: u32 = 0; ; match += 8) {
    const start = match < matchesEnd ? load<u32>(match, MATCHES) : end;
    for (; at < start; at += 4) put(joined(twoLiterals(at, start), twoLiterals(at + 2, start)));
    if (match === matchesEnd) return;
    const length: u32 = load<u16>(match, MATCHES + 4);
    const distance: u32 = load<u16>(match, MATCHES + 6);
    const lengthBits = withExtraBits(mainCode[FIRST_LENGTH + symbolOf(length, 2)], length, 2);
    put(joined(lengthBits, withExtraBits(distanceCode[symbolOf(distance, 1)], distance, 1)));
    at = start + length + LEAST_LENGTH;
  }
}

/** A mask leaves out those from `end` on, since a branch would often be guessed wrong. */
function twoLiterals(at: u32, end: u32): Bits {
  const code = mainCode;
  return joined(code[byteAt(at)] & (i32(at - end) >> 31), code[byteAt(at + 1)] & (i32(at + 1 - end) >> 31));
}
