import { Notes } from './notes.js';
import type { Db } from './rows.js';

// A mark names a moment in the life of a store, as `<member>.<count>`. Only that member raises its count, so a store
// that was restored to before a mark never comes to have it, however much is written afterwards.

/** A witness could still know the marks of this many members. */
const MEMBERS_KEPT = 1000;

const counts = new Notes<number>('mark');

function partsOf(mark: string): [member: string, count: number] {
  const [member, count] = mark.split('.');
  return [member!, Number(count)];
}

/** Counts go on from member to member, so that the lowest are the oldest. */
export function markAfter(marks: (string | undefined)[], member: string): string {
  return `${member}.${Math.max(0, ...marks.map((mark) => (mark ? partsOf(mark)[1] : 0))) + 1}`;
}

export async function hasMark(db: Db, mark: string): Promise<boolean> {
  const [member, count] = partsOf(mark);
  return ((await counts.get(db, member)) ?? 0) >= count;
}

export async function addMark(tx: Db, mark: string): Promise<void> {
  if (!(await hasMark(tx, mark))) await counts.set(tx, ...partsOf(mark));
}

export async function pruneMarks(db: Db): Promise<void> {
  const newestFirst = [...(await counts.all(db))].sort(([, a], [, b]) => b - a);
  for (const [member] of newestFirst.slice(MEMBERS_KEPT)) await counts.delete(db, member);
}
