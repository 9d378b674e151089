/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)!.push(item);
  }
  return groups;
}

/** Cuts a list into parts. By default no statement made of one passes a database's limit on parameters. */
export function* slices<T>(items: T[], size = 500): Generator<T[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

/** Cuts a list into runs of at most `most` bytes. An item that is larger has a run to itself. */
export function runsUpTo<T extends { bytes: number }>(items: T[], most: number): T[][] {
  const runs: T[][] = [];
  let room = -1;
  for (const item of items) {
    if (item.bytes > room) {
      runs.push([]);
      room = most;
    }
    runs.at(-1)!.push(item);
    room -= item.bytes;
  }
  return runs;
}

export const totalLength = (parts: readonly Uint8Array[]): number => parts.reduce((sum, { length }) => sum + length, 0);
