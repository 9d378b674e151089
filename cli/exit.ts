import { SluiceError } from '../runtime/errors.js';

/** The work failed, or found differences. */
export const FAILED = 1;
export const BAD_INPUT = 2;

/** A mistake in what the user typed. */
export class BadInput extends SluiceError {
  constructor(message: string) {
    super('BadInput', message);
  }
}

const MISTAKES = new Set(['BadInput', 'BadManifests', 'UnknownFlow', 'UnknownTable', 'UnknownMessage']);

export function exitCodeOf(error: SluiceError): number {
  return MISTAKES.has(error.reason) ? BAD_INPUT : FAILED;
}

/** Aborted by SIGINT or SIGTERM. The same signal a second time ends the process at once. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stop.abort());
  return stop.signal;
}
