import { statSync } from 'node:fs';
import { SqliteFile } from '../../../connections/sqlite.js';

const open = new Map<string, { file: SqliteFile; users: number }>();

/** Differs once another file was moved to this path. */
export function identityOf(path: string): string {
  const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
  return `${stat?.dev} ${stat?.ino}`;
}

/** Flows on one file share a connection, since each would hold a page cache and the whole parsed schema. */
export function shareFile(path: string): { file: SqliteFile; identity: string; release: () => void } {
  const identity = identityOf(path);
  const shared = open.get(identity) ?? { file: new SqliteFile(path), users: 0 };
  open.set(identity, shared);
  shared.users++;
  let released = false;
  const release = (): void => {
    if (released) return;
    released = true;
    if (--shared.users > 0) return;
    open.delete(identity);
    shared.file.close();
  };
  return { file: shared.file, identity, release };
}
