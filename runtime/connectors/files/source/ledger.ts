import type { Arrival } from './inbox.js';

/** What the ledger holds of a file, of which `rows` are staged. Earlier releases left out `size`, or `at`. */
export type Taken = {
  version: string;
  hash: string;
  size?: number;
  shape: string;
  rows: number;
  done: boolean;
  /** When this content was delivered, in milliseconds. Touching the file does not change it. */
  at?: number;
};

export const idOf = ({ object, file }: Arrival): string => JSON.stringify([object.name, file.key]);

/** In a directory, the version begins with the size. */
export const sizeOf = (taken: Taken | undefined): number | undefined =>
  taken?.size ?? (Number(/^(\d+)@/.exec(taken?.version ?? '')?.[1]) || undefined);
