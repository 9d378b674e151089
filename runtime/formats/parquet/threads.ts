import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { Piscina } from 'piscina';
import { type Problem, problemOf, Rejected, SluiceError, Stalled } from '../../model/errors.js';

const MOST_THREADS = 4;
const IDLE_MS = 10_000;

type Tasks = Record<string, (input: never) => unknown>;
type Call = { name: string; input: unknown };
/** An error loses its class on the way between threads, so it travels as data. */
type Reply = { output: unknown } | { problem: Problem; isRejection: boolean };

export type InThreads<Own extends Tasks> = <Name extends keyof Own & string>(
  name: Name,
  input: Parameters<Own[Name]>[0],
) => Promise<ReturnType<Own[Name]>>;

let pool: Piscina<Call, Reply> | undefined;

/** Calls the tasks of a worker's module, in threads that all flows share and that end when there is no work. */
export function inThreads<Own extends Tasks>(module: string): InThreads<Own> {
  return async (name, input) => {
    pool ??= new Piscina({
      minThreads: 0,
      maxThreads: Math.min(availableParallelism(), MOST_THREADS),
      idleTimeout: IDLE_MS,
      atomics: 'disabled',
      recordTiming: false,
      resourceLimits: { maxYoungGenerationSizeMb: 6, maxOldGenerationSizeMb: 512 },
    });
    const reply = await pool.run({ name, input }, { filename: createRequire(import.meta.url).resolve(module) });
    if ('output' in reply) return reply.output as never;
    const { reason, message, stalled } = reply.problem;
    throw new (reply.isRejection ? Rejected : stalled ? Stalled : SluiceError)(reason, message);
  };
}

/** The default export of a worker's module. */
export function serving(tasks: Tasks): (call: Call) => Reply {
  return ({ name, input }) => {
    try {
      return { output: tasks[name]!(input as never) };
    } catch (error) {
      return { problem: problemOf(error), isRejection: error instanceof Rejected };
    }
  };
}
