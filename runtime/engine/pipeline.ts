import { setMaxListeners } from 'node:events';
import { abortable } from '../model/waiting.js';

interface Entry<T> {
  work: Promise<T>;
  result?: { value: T };
  weight: number;
  committed: Promise<void>;
  resolve(): void;
}

/**
 * Work finishes in any order and is committed in the order it was pushed. Whatever has finished by the time one commit
 * ends goes into the next as a group. The first failure aborts `scope`, and nothing behind it is committed.
 */
export class Pipeline<T> {
  private readonly queue: Entry<T>[] = [];
  private weight = 0;

  constructor(
    private readonly commit: (group: T[]) => Promise<void>,
    private readonly capacity: number,
    private readonly scope: AbortController,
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
    if (this.queue.push(entry) === 1) this.drain().catch((error: unknown) => this.scope.abort(error));
    return committed;
  }

  async ready(): Promise<void> {
    this.scope.signal.throwIfAborted();
    while (this.weight >= this.capacity) await this.queue[0]!.committed;
  }

  async drained(): Promise<void> {
    this.scope.signal.throwIfAborted();
    await this.queue.at(-1)?.committed;
  }

  private async drain(): Promise<void> {
    while (this.queue.length > 0) {
      await this.queue[0]!.work;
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
}

function ignore(): void {}
