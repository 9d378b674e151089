import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** Changes whenever a manifest does. Asking is surer than events, which a swapped link or an editor's rename defeats. */
export function stampOf(paths: string[]): string {
  return JSON.stringify(paths.map(stamp));
}

function stamp(path: string): unknown {
  try {
    const stats = statSync(path);
    if (!stats.isDirectory()) return [path, stats.ino, stats.size, stats.ctimeMs];
    return readdirSync(path)
      .filter((name) => /\.(ya?ml|json)$/i.test(name))
      .map((name) => stamp(join(path, name)));
  } catch {
    return null;
  }
}
