import { bitsOf } from './bits';

const MOST_SYMBOLS = 286;

/** The tree: first its leaves, from the lightest up, and then the nodes in the order in which they were made. */
const symbols = new StaticArray<u16>(MOST_SYMBOLS);
const weights = new StaticArray<u32>(2 * MOST_SYMBOLS);
const parents = new StaticArray<u16>(2 * MOST_SYMBOLS);
const depths = new StaticArray<u8>(2 * MOST_SYMBOLS);

/** Turns the count of each symbol into its code word, as `Bits`. A symbol that never occurs gets none. */
export function fitCode(code: StaticArray<u32>, longest: u8): void {
  // A code with fewer than two words would be incomplete.
  code[0] |= 1;
  code[1] |= 1;
  const leaves = sortLeaves(code);
  // Evener weights give a flatter tree.
  while (growTree(leaves) > longest) for (let leaf = 0; leaf < leaves; leaf++) weights[leaf] = (weights[leaf] >> 1) | 1;
  for (let leaf = 0; leaf < leaves; leaf++) code[symbols[leaf]] = depths[leaf];

  // DEFLATE orders the words by length and then by symbol, and sends their highest bit first.
  for (let length: u32 = 1, word: u32 = 0; length <= longest; length++, word <<= 1)
    for (let symbol = 0; symbol < code.length; symbol++)
      if (code[symbol] === length) code[symbol] = bitsOf(reversed(word++, length), length);
}

function sortLeaves(counts: StaticArray<u32>): i32 {
  let leaves = 0;
  for (let symbol = 0; symbol < counts.length; symbol++) {
    if (counts[symbol] === 0) continue;
    let at = leaves++;
    for (; at > 0 && weights[at - 1] > counts[symbol]; at--) {
      weights[at] = weights[at - 1];
      symbols[at] = symbols[at - 1];
    }
    weights[at] = counts[symbol];
    symbols[at] = u16(symbol);
  }
  return leaves;
}

/** Joins the two lightest of all leaves and nodes until one is left. Returns the depth of the deepest leaf. */
function growTree(leaves: i32): u8 {
  const root = 2 * leaves - 2;
  for (let made = leaves, leaf = 0, node = leaves; made <= root; made++) {
    weights[made] = 0;
    for (let side = 0; side < 2; side++) {
      const child = leaf < leaves && (node === made || weights[leaf] <= weights[node]) ? leaf++ : node++;
      weights[made] += weights[child];
      parents[child] = u16(made);
    }
  }
  depths[root] = 0;
  for (let at = root - 1; at >= 0; at--) depths[at] = depths[parents[at]] + 1;
  return depths[0];
}

function reversed(word: u32, length: u32): u32 {
  let result: u32 = 0;
  for (let bit: u32 = 0; bit < length; bit++) result = (result << 1) | ((word >> bit) & 1);
  return result;
}
