import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { move, Piscina, transferableSymbol, valueSymbol } from 'piscina';
import { type Problem, problemOf, Rejected, SluiceError, Stalled } from '../model/errors.js';
import { release } from '../model/release.js';

const MOST_THREADS = 4;

/** Threads start when there is work, and end when there has been none for a while. */
export const POOL = {
  minThreads: 0,
  idleTimeout: 10_000,
  atomics: 'disabled' as const,
  recordTiming: false,
  // Where cores are short, the main thread goes first: it feeds these, and renews the leases.
  niceIncrement: 4,
  resourceLimits: { maxYoungGenerationSizeMb: 6, maxOldGenerationSizeMb: 512 },
  // Piscina would `require` a worker's module, and Node 20 aborts the process if a thread is ended during that.
  execArgv: ['--no-experimental-require-module'],
};

type Tasks = Record<string, (input: never) => unknown>;
type Call = { name: string; input: unknown };
/** An error loses its class on the way between threads, so it travels as data. */
export type Reply = { output: unknown } | { problem: Problem; isRejection: boolean };

/** A worker's answer, with the buffers in it that are moved instead of copied. */
export const replyWith = (output: unknown, moved: ArrayBufferLike[]): unknown =>
  move({ [transferableSymbol]: moved, [valueSymbol]: { output } satisfies Reply });

export const failureOf = (error: unknown): Reply => ({
  problem: problemOf(error),
  isRejection: error instanceof Rejected,
});

export function outputOf(reply: Reply): unknown {
  if ('output' in reply) return reply.output;
  const { reason, message, stalled } = reply.problem;
  throw new (reply.isRejection ? Rejected : stalled ? Stalled : SluiceError)(reason, message);
}

export type InThreads<Own extends Tasks> = <Name extends keyof Own & string>(
  name: Name,
  input: Parameters<Own[Name]>[0],
) => Promise<ReturnType<Own[Name]>>;

let pool: Piscina<Call, Reply> | undefined;

/** Calls the tasks of a worker's module, in threads that all flows share and that end when there is no work. */
export function inThreads<Own extends Tasks>(module: string): InThreads<Own> {
  return async (name, input) => {
    pool ??= new Piscina({ ...POOL, maxThreads: Math.min(availableParallelism(), MOST_THREADS) });
    const reply = await pool.run({ name, input }, { filename: createRequire(import.meta.url).resolve(module) });
    return outputOf(reply) as never;
  };
}

/**
 * The default export of a worker's module. It hands the output's memory over and frees the input's, since a task makes
 * too little other garbage for the collector to run.
 */
export function serving(tasks: Tasks): (call: Call) => unknown {
  return ({ name, input }) => {
    try {
      const output = tasks[name]!(input as never);
      const moved = largeBuffersIn(output);
      for (const buffer of largeBuffersIn(input)) if (!moved.has(buffer)) release(new Uint8Array(buffer));
      return replyWith(output, [...moved]);
    } catch (error) {
      return failureOf(error);
    }
  };
}

/** Small buffers may be slices of Node's pool. */
function largeBuffersIn(value: unknown, found = new Set<ArrayBuffer>()): Set<ArrayBuffer> {
  if (ArrayBuffer.isView(value)) {
    if (value.buffer instanceof ArrayBuffer && value.buffer.byteLength > Buffer.poolSize) found.add(value.buffer);
  } else if (typeof value === 'object' && value !== null) {
    for (const each of value instanceof Map ? value.values() : Object.values(value)) largeBuffersIn(each, found);
  }
  return found;
}
