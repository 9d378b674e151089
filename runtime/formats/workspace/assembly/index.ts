import { TEXT } from './base/text';

export { findBounds, isBefore } from './bounds';
export { RESULTS, WINDOW, WINDOW_BYTES } from './base/columns';
export { writeFields } from './copy';
export { deflate, DEFLATED } from './deflate/index';
export { hashCells, hashText } from './hashes';
export { cutLine } from './lines';
export { readProperties } from './objects';
export { writePlain } from './parquet';
export { writeProperties } from './properties';
export { TEXT } from './base/text';
export { cutTuple } from './tuples';
export { endOfFlatObject } from './validity';
export { wholeAt } from './values';

// The routines' own tables must end before the text. They allocate nothing from here on.
assert(heap.alloc(0) <= TEXT);
