import { PositionLost } from '../../../model/errors.js';

/** A place in one server's binary log. */
export type Place = { file: string; offset: number };

/** All of the log before its place is staged. */
export type Checkpoint = Place & {
  /** The server whose files the place is in. */
  server: string;
  /** The second in which the file was begun. A restored server makes another file of the same name. */
  born?: number;
  /** The same position on any server that has these transactions. Unset where the server has no GTIDs. */
  gtids?: string;
  /** How many row events of the next transaction are staged already. */
  staged?: number;
  /** The server's time at that position, in epoch seconds. */
  time: number;
};

export const isCheckpoint = (stored: unknown): boolean => typeof (stored as Checkpoint | null)?.file === 'string';

/** Names end in a number, which may gain a digit. */
export const fileNumber = (file: string): number => Number(file.slice(file.lastIndexOf('.') + 1));

export function isBefore(a: Place, b: Place): boolean {
  return a.file === b.file ? a.offset < b.offset : fileNumber(a.file) < fileNumber(b.file);
}

export function logReplaced(): PositionLost {
  return new PositionLost(
    'PositionMismatch',
    "The binary log is not the one that the flow has read: the server was restored, reset or replaced, or lost the log's end in a crash.",
  );
}
