import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { untilBeat } from '../../runtime/model/beats.js';

const PERCENT = { least: 30, most: 120 };
/** V8 counts buffers too. With less room than this, rows that stream through would cause one full collection after another. */
const LEAST_ROOM = 48 * 2 ** 20;
const STARTED_MS = 250;
const ADJUST_MS = 1000;

/** On a large node V8 lets garbage grow to four times the live heap. This collects sooner, and caps nothing. */
export function limitGarbage(): void {
  const adjust = (): void => {
    const wanted = Math.round((100 * LEAST_ROOM) / getHeapStatistics().used_heap_size);
    const percent = Math.min(Math.max(wanted, PERCENT.least), PERCENT.most);
    setFlagsFromString(`--heap-growing-percent=${percent}`);
    setTimeout(adjust, untilBeat(ADJUST_MS)).unref();
  };
  // With a changed flag V8 refuses the code that Node has compiled ahead, so the first change waits for the start.
  setTimeout(adjust, STARTED_MS).unref();
}
