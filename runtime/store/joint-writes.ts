import type { Db } from './rows.js';

type Work<T> = (tx: Db) => Promise<T>;

interface Gathering {
  works: Work<unknown>[];
  results: Promise<unknown[]>;
  close: () => void;
}

const PATIENCE_MS = 3;

/** Lets tasks that run side by side share a transaction, and so its sync. If one write in it fails, all do. */
export class JointWrites {
  private tasks = 0;
  private gathering?: Gathering;

  constructor(private readonly transaction: <T>(work: Work<T>) => Promise<T>) {}

  /** While it runs, the writes of other tasks wait a moment for one of its own. */
  async during<T>(task: () => Promise<T>): Promise<T> {
    this.tasks++;
    try {
      return await task();
    } finally {
      this.tasks--;
    }
  }

  async write<T>(work: Work<T>): Promise<T> {
    const { works, results, close } = (this.gathering ??= this.gather());
    const at = works.push(work) - 1;
    if (works.length >= this.tasks) close();
    return (await results)[at] as T;
  }

  /** Commits the writes that wait for others. Only their own tasks learn of a failure. */
  async flush(): Promise<void> {
    const { gathering } = this;
    gathering?.close();
    await gathering?.results.catch(() => {});
  }

  private gather(): Gathering {
    const works: Work<unknown>[] = [];
    let commit!: () => void;
    const close = (): void => {
      clearTimeout(timer);
      this.gathering = undefined;
      commit();
    };
    const timer = setTimeout(close, PATIENCE_MS);
    const results = new Promise<void>((resolve) => (commit = resolve)).then(() =>
      this.transaction(async (tx) => {
        const done: unknown[] = [];
        for (const work of works) done.push(await work(tx));
        return done;
      }),
    );
    return { works, results, close };
  }
}
