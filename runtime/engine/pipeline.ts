import { setMaxListeners } from 'node:events';
import { abortable, Wakeup } from '../model/waiting.js';

interface Entry<T> {
  work: Promise<T>;
  result?: { value: T };
  weight: number;
  committed: Promise<void>;
  resolve(): void;
}

/** Only work that weighs less than this in all waits for more. */
const LIGHT_WEIGHT = 2 ** 20;

/**
 * Work finishes in any order and is committed in the order it was pushed. Whatever has finished by the time one commit
 * ends goes into the next as a group. The first failure aborts `scope`, and nothing behind it is committed.
 */
export class Pipeline<T> {
  private readonly queue: Entry<T>[] = [];
  private weight = 0;
  private readonly changed = new Wakeup();
  private isEnding = false;

  constructor(
    private readonly commit: (group: T[]) => Promise<void>,
    private readonly capacity: number,
    private readonly scope: AbortController,
    /** How long light work waits for more to share its commit. */
    private readonly lingerMs = 0,
  ) {
    setMaxListeners(0, scope.signal);
  }

  push(work: Promise<T>, weight = 0): Promise<void> {
    let resolve!: () => void;
    const committed = abortable(new Promise<void>((done) => (resolve = done)), this.scope.signal);
    const entry: Entry<T> = { work, weight, committed, resolve };
    // Failures reach everyone through the scope, so neither promise needs a listener.
    work.then((value) => (entry.result = { value }), ignore);
    committed.catch(ignore);
    this.weight += weight;
    this.changed.wake();
    if (this.queue.push(entry) === 1) this.drain().catch((error: unknown) => this.scope.abort(error));
    return committed;
  }

  async ready(): Promise<void> {
    this.scope.signal.throwIfAborted();
    while (this.weight >= this.capacity) await this.queue[0]!.committed;
  }

  async drained(): Promise<void> {
    this.scope.signal.throwIfAborted();
    this.isEnding = true;
    this.changed.wake();
    await this.queue.at(-1)?.committed;
  }

  private async drain(): Promise<void> {
    while (this.queue.length > 0) {
      await this.queue[0]!.work;
      if (this.lingerMs > 0) await this.linger();
      this.scope.signal.throwIfAborted();
      const unfinished = this.queue.findIndex((entry) => !entry.result);
      const group = this.queue.slice(0, unfinished < 0 ? undefined : unfinished);
      await this.commit(group.map((entry) => entry.result!.value));
      this.queue.splice(0, group.length);
      for (const entry of group) {
        this.weight -= entry.weight;
        entry.resolve();
      }
    }
  }

  private async linger(): Promise<void> {
    const until = performance.now() + this.lingerMs;
    const left = (): number => until - performance.now();
    const isOver = async (): Promise<boolean> => this.isEnding || this.weight >= LIGHT_WEIGHT || left() <= 0;
    await this.changed.until(isOver, this.scope.signal, left);
  }
}

function ignore(): void {}
