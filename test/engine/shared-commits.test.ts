import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Pipeline } from '../../runtime/engine/pipeline.js';
import { openEmbedded } from '../../runtime/store/embedded.js';
import { JointWrites } from '../../runtime/store/joint-writes.js';
import type { Db } from '../../runtime/store/rows.js';
import { Store } from '../../runtime/store/store.js';
import { scratchDirectory } from '../support/sluice.js';

// The clock stands still, so a write that waits for it by mistake never ends.
beforeEach(() => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  return () => void vi.useRealTimers();
});

describe('tasks that write side by side', () => {
  async function setUp() {
    const store = new Store(await openEmbedded(scratchDirectory()), 'store');
    onTestFinished(() => store.close());
    const transaction = vi.spyOn(store, 'transaction');
    const joint = new JointWrites((work) => store.transaction(work));
    const add = (id: string) => async (tx: Db) => {
      await tx.insertInto('schemas').values({ id, body: '{}' }).execute();
      return id;
    };
    const task = (work: (tx: Db) => Promise<string>) =>
      joint.during(() => Promise.resolve(work).then((it) => joint.write(it)));
    const stored = async () =>
      (await store.db.selectFrom('schemas').select('id').orderBy('id').execute()).map(({ id }) => id);
    return { joint, transaction, add, task, stored };
  }

  test('share one transaction, and each gets its own result', async () => {
    const { transaction, add, task, stored } = await setUp();
    expect(await Promise.all(['c', 'a', 'b'].map((id) => task(add(id))))).toEqual(['c', 'a', 'b']);
    expect(transaction).toHaveBeenCalledTimes(1);
    expect(await stored()).toEqual(['a', 'b', 'c']);
  });

  test('are all told if it fails, and a later one that is alone goes through at once', async () => {
    const { add, task, stored } = await setUp();
    const outcomes = await Promise.allSettled([
      task(add('a')),
      task(() => Promise.reject(new Error())),
      task(add('b')),
    ]);
    expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'rejected', 'rejected']);
    await task(add('later'));
    expect(await stored()).toEqual(['later']);
  });

  test('are stored at once for one that needs to read them', async () => {
    const { joint, add, task, stored } = await setUp();
    const reading = joint.during(async () => {
      await vi.advanceTimersByTimeAsync(1);
      await joint.flush();
      return stored();
    });
    void task(add('a'));
    expect(await reading).toEqual(['a']);
  });

  test('are not held up by one that hangs', async () => {
    const { joint, add, task } = await setUp();
    void joint.during(() => new Promise(() => {}));
    const writing = task(add('a'));
    await vi.advanceTimersByTimeAsync(10);
    expect(await writing).toBe('a');
  });
});

describe('light work in a pipeline', () => {
  async function setUp() {
    const groups: string[][] = [];
    const pipeline = new Pipeline<string>(async (group) => void groups.push(group), 2 ** 23, new AbortController(), 50);
    const first = pipeline.push(Promise.resolve('first'), 100);
    await vi.advanceTimersByTimeAsync(10);
    return { groups, pipeline, first };
  }

  test('shares its commit with what follows soon', async () => {
    const { groups, pipeline, first } = await setUp();
    void pipeline.push(Promise.resolve('second'), 100);
    await vi.advanceTimersByTimeAsync(40);
    await first;
    expect(groups).toEqual([['first', 'second']]);
  });

  test('stops waiting when heavy work follows', async () => {
    const { groups, pipeline } = await setUp();
    await pipeline.push(Promise.resolve('heavy'), 2 ** 21);
    expect(groups.flat()).toEqual(['first', 'heavy']);
  });

  test('stops waiting when nothing more will come', async () => {
    const { groups, pipeline } = await setUp();
    await pipeline.drained();
    expect(groups).toEqual([['first']]);
  });
});
