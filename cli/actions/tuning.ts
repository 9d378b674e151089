import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { untilBeat } from '../../runtime/model/beats.js';

const PERCENT = { least: 30, most: 120, streaming: 300 };
/** V8 counts buffers too. With less room than this, rows that stream through would cause one full collection after another. */
const LEAST_ROOM = 48 * 2 ** 20;
const STARTED_MS = 250;
const ADJUST_MS = 1000;
/** A twentieth of a core, between two adjustments. */
const IDLE_MICROSECONDS = 50_000;

const setGrowth = (percent: number): void => setFlagsFromString(`--heap-growing-percent=${percent}`);

/** With a changed flag V8 refuses the code that Node has compiled ahead, so the first change waits for the start. */
const onceStarted = (change: () => void): void => void setTimeout(change, STARTED_MS).unref();

/**
 * On a large node V8 lets garbage grow to four times the live heap, and keeps it for a minute after the work has ended.
 * This collects sooner, and caps nothing.
 */
export function limitGarbage(): void {
  let usage = process.cpuUsage();
  onceStarted(function adjust() {
    const wanted = Math.round((100 * LEAST_ROOM) / getHeapStatistics().used_heap_size);
    setGrowth(Math.min(Math.max(wanted, PERCENT.least), PERCENT.most));
    const { user, system } = process.cpuUsage(usage);
    usage = process.cpuUsage();
    setFlagsFromString(user + system < IDLE_MICROSECONDS ? '--optimize-for-size' : '--no-optimize-for-size');
    setTimeout(adjust, untilBeat(ADJUST_MS)).unref();
  });
}

/**
 * The tightest loops are WebAssembly, so V8 may wait seven times as long before it optimizes the rest. Much longer would
 * slow down requests. Later versions have no such budget, and would print an error.
 */
export function optimizeLater(): void {
  if (process.versions.v8.startsWith('11.')) onceStarted(() => setFlagsFromString('--interrupt-budget=500000'));
}

/** For a command with a small heap that streams whole tables. V8 would take the buffers for a reason to collect all the time. */
export function allowGarbage(): void {
  onceStarted(() => setGrowth(PERCENT.streaming));
}
