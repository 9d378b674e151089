import { randomUUID } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Transient } from '../model/errors.js';

const SEAL = 'seal-';

/** An empty file, by its name and by what no copy of it shares. It is never written to, so that stays the same. */
export interface Seal {
  name: string;
  identity?: string;
}

/** What the state directory knows of a store, beside the store itself. */
export class StateDirectory {
  private readonly markFile: string;

  /** Publishers with shared stores may have one directory, so each has a mark of its own. */
  constructor(
    private readonly path: string,
    publisher: string,
  ) {
    this.markFile = join(path, `mark-${publisher}`);
  }

  /** A mark counts only with its newline, since a crash may have cut it short. */
  async readMark(): Promise<string | undefined> {
    if (!existsSync(this.markFile)) return undefined;
    return /^(\S+)\n/.exec(await readFile(this.markFile, 'utf8'))?.[1];
  }

  async writeMark(mark: string): Promise<void> {
    await mkdir(this.path, { recursive: true, mode: 0o700 });
    await writeFile(this.markFile, `${mark}\n`);
  }

  async newSeal(): Promise<Seal> {
    const name = SEAL + randomUUID();
    await writeFile(join(this.path, name), '', { flush: true }).catch(({ code }: NodeJS.ErrnoException) => {
      throw new Transient('StoreUnavailable', `Cannot write to ${this.path} (${code}).`);
    });
    return { name, identity: this.identityOf(name) };
  }

  /** False in a copy of the directory, and for the seal of a store that was copied back over a later one. */
  holds({ name, identity }: Seal): boolean {
    return this.identityOf(name) === identity;
  }

  async removeSealsBut(seal: Seal): Promise<void> {
    for (const name of await readdir(this.path))
      if (name.startsWith(SEAL) && name !== seal.name) await rm(join(this.path, name));
  }

  private identityOf(name: string): string | undefined {
    const stats = statSync(join(this.path, name), { bigint: true, throwIfNoEntry: false });
    return stats && `${stats.ino} ${stats.birthtimeNs}`;
  }
}
