const IDLE_MS = 10_000;

/** Keeps connections for a while after use, and then closes them. */
export class IdleConnections<Connection extends { close(): void }> {
  readonly #timers = new Map<Connection, NodeJS.Timeout>();

  constructor(private readonly idleMs = IDLE_MS) {}

  keep(connection: Connection): void {
    const expire = (): void => this.#remove(connection).close();
    this.#timers.set(connection, setTimeout(expire, this.idleMs).unref());
  }

  /** Takes out the oldest connection that is still open. */
  take(isOpen: (connection: Connection) => boolean): Connection | undefined {
    const found = [...this.#timers.keys()].find(isOpen);
    return found && this.#remove(found);
  }

  close(): void {
    for (const connection of this.#timers.keys()) this.#remove(connection).close();
  }

  #remove(connection: Connection): Connection {
    clearTimeout(this.#timers.get(connection));
    this.#timers.delete(connection);
    return connection;
  }
}
