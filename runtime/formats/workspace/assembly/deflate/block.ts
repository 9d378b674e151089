import { alignOutput, Bits, bitsOf, joined, put, putEach, startOutput } from './bits';
import { fitCode } from './huffman';
import {
  addToken,
  END_OF_BLOCK,
  extraBitsOf,
  FIRST_DISTANCE,
  FIRST_EXTRA,
  FIRST_LENGTH,
  NO_BITS,
  symbolOf,
  TOKEN_KINDS,
  TOKENS,
} from './tokens';

// One block with dynamic codes, as in section 3.2.7 of RFC 1951.

const LONGEST_WORD: u8 = 15;
const SAMPLES: u32 = 64;
const SAMPLE_BYTES: u32 = 512;
const HEADER_ORDER: StaticArray<u8> = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/** Each code holds the counts of its symbols until it is fitted. */
const mainCode = new StaticArray<u32>(286);
const distanceCode = new StaticArray<u32>(30);
const headerCode = new StaticArray<u32>(19);

/** By token. The counts of further bits are never read. */
const COUNTS = memory.data(4 * TOKEN_KINDS, 16);
const BITS = memory.data(4 * TOKEN_KINDS, 16);
for (let token = NO_BITS; token < TOKEN_KINDS; token++) {
  const marked = token - FIRST_EXTRA;
  const count: u32 = 31 - clz(marked);
  store<u32>(4 * token, bitsOf(marked - (1 << count), count), BITS);
}

/** Writes the tokens as a block with a sync flush, and returns the size of that. */
export function writeBlock(tokenBytes: u32): u32 {
  const size = addToken(tokenBytes, END_OF_BLOCK);
  addToken(addToken(size, NO_BITS), NO_BITS);
  countSymbols(size);
  fitCode(mainCode, LONGEST_WORD);
  fitCode(distanceCode, LONGEST_WORD);
  spellTokens();
  startOutput();
  putHeader();
  putEach(TOKENS, size, BITS);
  // The flush is an empty stored block.
  put(bitsOf(0, 3));
  alignOutput();
  put(bitsOf(0, 16));
  put(bitsOf(0xffff, 16));
  return alignOutput();
}

/** A long block's tokens are only sampled. A sample can miss a symbol, so each then counts at least once. */
function countSymbols(size: u32): void {
  const step = max(size / SAMPLES, SAMPLE_BYTES);
  const least = u32(step > SAMPLE_BYTES);
  memory.fill(COUNTS, 0, 4 * FIRST_EXTRA);
  for (let start: u32 = 0; start < size; start += step & ~1) {
    for (let at = start; at < min(start + SAMPLE_BYTES, size); at += 2) {
      const token: u32 = load<u16>(at, TOKENS);
      store<u32>(4 * token, countOf(token) + 1, COUNTS);
    }
  }
  mainCode.fill(least);
  for (let token: u32 = 0; token < FIRST_DISTANCE; token++) mainCode[mainSymbolOf(token)] += countOf(token);
  for (let symbol = 0; symbol < distanceCode.length; symbol++)
    distanceCode[symbol] = least + countOf(FIRST_DISTANCE + symbol);
}

function countOf(token: u32): u32 {
  return load<u32>(4 * token, COUNTS);
}

function mainSymbolOf(token: u32): u32 {
  return token < FIRST_LENGTH ? token : FIRST_LENGTH + symbolOf(token - FIRST_LENGTH, 2);
}

function spellTokens(): void {
  for (let token: u32 = 0; token < FIRST_DISTANCE; token++)
    store<u32>(4 * token, joined(mainCode[mainSymbolOf(token)], furtherBitsOf(token)), BITS);
  for (let symbol = 0; symbol < distanceCode.length; symbol++)
    store<u32>(4 * (FIRST_DISTANCE + symbol), distanceCode[symbol], BITS);
}

function furtherBitsOf(token: u32): Bits {
  if (token < FIRST_LENGTH) return 0;
  const extra = extraBitsOf(token - FIRST_LENGTH, 2);
  return bitsOf((token - FIRST_LENGTH) & ((1 << extra) - 1), extra);
}

/** The length of the word of a symbol, counted through both codes. */
function wordLength(symbol: i32): u32 {
  return (symbol < mainCode.length ? mainCode[symbol] : distanceCode[symbol - mainCode.length]) & 63;
}

function putHeader(): void {
  const symbols = mainCode.length + distanceCode.length;
  headerCode.fill(0);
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
