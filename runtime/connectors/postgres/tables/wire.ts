import { releaseIfOwn } from '../../../model/release.js';
import { shareThread } from '../../../model/turns.js';
import type { Session } from '../connection/index.js';
import { Frames } from './frames.js';

/** A smaller chunk shows that the server has sent no more. */
const FULL_CHUNK_BYTES = 16 << 10;
const CHUNKS_AT_ONCE = 8;

const COPY_DATA = 0x64;
const COPY_DONE = 0x63;
const COMMAND_COMPLETE = 0x43;
const READY = 0x5a;
const ERROR = 0x45;

/** Runs a statement that answers in CopyData, reading the socket in place of `pg`, which makes objects for each row. */
export class Wire {
  readonly frames = new Frames();
  /** The server has sent the last row. */
  copied = false;

  private unanswered: number;
  private readonly parser: (chunk: Buffer) => void;
  private readonly arrived: Buffer[] = [];
  private wake?: () => void;
  private readonly onEvent = (): void => this.wake?.();

  constructor(
    private readonly session: Session,
    statement: string,
  ) {
    session.closed.throwIfAborted();
    // This relies on how `pg` listens, so package.json pins its version.
    this.parser = session.socket.listeners('data')[0] as (chunk: Buffer) => void;
    session.socket.off('data', this.parser).on('data', this.onChunk).pause();
    session.closed.addEventListener('abort', this.onEvent);
    const texts = session.framed(statement);
    this.unanswered = texts.length;
    // In one write. A server that ends with a statement unread resets the connection, and its last error is lost.
    session.socket.cork();
    for (const text of texts) session.client.connection.query(text);
    session.socket.uncork();
  }

  /** The server awaits another statement. */
  get ready(): boolean {
    return this.unanswered === 0;
  }

  /** Moves `frames` to the next CopyData message that has arrived. */
  next(): boolean {
    const { frames } = this;
    while (frames.next()) {
      if (frames.type === COPY_DATA) return true;
      if (frames.type === COPY_DONE || frames.type === COMMAND_COMPLETE) this.copied = true;
      if (frames.type === READY) this.unanswered--;
      if (frames.type === ERROR) {
        // `pg` takes it for a fault of the connection, and the session closes with the classified cause.
        this.parser(frames.whole);
        this.session.closed.throwIfAborted();
      }
    }
    return false;
  }

  /** Takes in what has arrived, waiting at most `timeoutMs` for something to. Resolves with the number of bytes. */
  async receive(timeoutMs: number): Promise<number> {
    await shareThread();
    const { session, arrived, frames } = this;
    session.closed.throwIfAborted();
    // Read at once, or the end of the connection could overtake a last error message.
    if (session.socket.readableLength > 0) session.socket.read();
    else await this.listen(timeoutMs);
    const before = frames.received;
    for (const chunk of arrived.splice(0)) {
      frames.push(chunk);
      releaseIfOwn(chunk);
    }
    return frames.received - before;
  }

  send(data: Buffer): void {
    const header = Buffer.from([COPY_DATA, 0, 0, 0, 0]);
    header.writeInt32BE(data.length + 4, 1);
    if (this.session.socket.writable) this.session.socket.write(Buffer.concat([header, data]));
  }

  /** Hands the socket back to `pg`. */
  release(): void {
    this.frames.free();
    this.session.closed.removeEventListener('abort', this.onEvent);
    this.session.socket.off('data', this.onChunk).on('data', this.parser).resume();
  }

  /** The socket flows only during this wait. */
  private async listen(timeoutMs: number): Promise<void> {
    const { socket, closed } = this.session;
    const timer = setTimeout(this.onEvent, timeoutMs);
    socket.resume();
    await new Promise<void>((resolve) => (this.wake = resolve));
    socket.pause();
    clearTimeout(timer);
    closed.throwIfAborted();
  }

  /** Gathers the full chunks of one turn, since each wait costs more than a chunk does. */
  private readonly onChunk = (chunk: Buffer): void => {
    const count = this.arrived.push(chunk);
    if (chunk.length < FULL_CHUNK_BYTES || count === CHUNKS_AT_ONCE) this.onEvent();
    else if (count === 1) setImmediate(() => this.arrived.length > 0 && this.onEvent());
  };
}
