import { Stalled, Transient } from '../../model/errors.js';

/** Sluice's own files lie in this folder of a store, apart from all data. */
export const OWN_FOLDER = '.sluice';

export interface StoredFile {
  /** Relative to the store's root, with `/` between folders. */
  key: string;
  size: number;
  modifiedAt: Date;
  /** Changes when the content does. */
  version: string;
}

/** From `start` up to `end`, which is left out. */
export type Range = [start: number, end: number];

export type Content = Uint8Array[] | AsyncIterable<Uint8Array>;

/** A directory or an S3 prefix. Every method throws `SluiceError`s. */
export interface ObjectStore {
  /** The path or `s3://` URL of the root, for messages. */
  location: string;
  /**
   * The files at any depth below `folder`, which is '' for the root. A missing folder is empty.
   * A directory skips the subfolders that `enters` turns down.
   */
  list(folder: string, signal: AbortSignal, enters?: (folder: string) => boolean): AsyncIterable<StoredFile>;
  read(key: string, signal: AbortSignal): AsyncIterable<Buffer>;
  /** The names of the files directly in a folder. */
  names(folder: string, signal: AbortSignal): Promise<string[]>;
  /** A file or a part of it. Throws `FileMissing` if there is none. */
  bytes(key: string, signal: AbortSignal, range?: Range): Promise<Buffer>;
  /** A reader sees all of the file or none of it, and it outlasts a power cut once this resolves. */
  write(key: string, content: Content, signal: AbortSignal): Promise<void>;
  /** Like `write`, but leaves an existing file as it is. */
  create(key: string, parts: Uint8Array[], signal: AbortSignal): Promise<void>;
  /** Like `create`, and true for exactly one of several writers. Throws `Stalled` if the store cannot promise that. */
  win(key: string, parts: Uint8Array[], signal: AbortSignal): Promise<boolean>;
  /** A file that is gone already is no fault. */
  remove(key: string, signal: AbortSignal): Promise<void>;
  close(): void;
}

export class FileMissing extends Transient {
  constructor(location: string, key: string) {
    super('FileMissing', `${location}/${key} is missing.`);
  }
}

export function cannotWin(location: string, lack: string): Stalled {
  const message = `${location} has no ${lack}, so two writers could undo each other's commits. Use a catalog with catalogRef.`;
  return new Stalled('NoAtomicCreate', message);
}

/** Escapes a name into one path segment that is unique, is not hidden and cannot leave its parent. */
export function segmentOf(name: string): string {
  return name.replace(/^\.|[%/\\\p{Cc}]/gu, (character) => (character === '.' ? '%2E' : encodeURIComponent(character)));
}
