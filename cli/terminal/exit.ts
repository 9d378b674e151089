import { problemOf, SluiceError } from '../../runtime/model/errors.js';
import { printable } from './format.js';

/** The work failed, or found differences. */
export const FAILED = 1;
export const BAD_INPUT = 2;

/** A mistake in what the user typed. */
export class BadInput extends SluiceError {
  constructor(message: string) {
    super('BadInput', message);
  }
}

const MISTAKES = new Set([
  'BadInput',
  'BadManifests',
  'InvalidQuery',
  'UnknownFlow',
  'UnknownTable',
  'UnknownMessage',
  'UnknownOrphan',
]);

/** Tells what went wrong, never with a stack trace, and sets the exit status. */
export function fail(error: unknown): void {
  const { reason, message } = problemOf(error);
  console.error(stop?.signal.aborted ? 'Interrupted.' : printable(message));
  process.exitCode = MISTAKES.has(reason) ? BAD_INPUT : FAILED;
}

let stop: AbortController | undefined;

/** Aborted by SIGINT or SIGTERM. The same signal a second time ends the process at once. */
export function stopSignal(): AbortSignal {
  if (!stop) {
    stop = new AbortController();
    for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stop?.abort());
  }
  return stop.signal;
}
