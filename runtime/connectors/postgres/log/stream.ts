import { setTimeout as nap } from 'node:timers/promises';
import { beats } from '../../../model/beats.js';
import { Transient } from '../../../model/errors.js';
import { sleep } from '../../../model/waiting.js';
import { identifier, type Session, timedOut } from '../connection/index.js';
import { Wire } from '../tables/wire.js';
import type { Decoder } from './decoder.js';
import type { History } from './history.js';
import type { Names } from './names.js';
import { formatLsn, type Progress } from './progress.js';
import type { Lineage } from './slot.js';
import { stage, type StagerParts } from './stager.js';

const [XLOG_DATA, STATUS] = Buffer.from('wr');
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0);

/** Changes are staged after this much quiet, or at this age. */
const QUIET_MS = 5;
const GATHER_MS = 50;
/** A position that brings no changes is stored at most this often. */
const IDLE_CHECKPOINT_MS = 5000;
const STATUS_MS = 10_000;
const SILENCE_MS = 25_000;
const WATCH_MS = 250;
const FEW_BYTES = 16 << 10;
const NAP_MS = 1;

export interface StreamParts extends StagerParts {
  replication: Session;
  names: Names;
  lineage: Lineage;
  progress: Progress;
  history: History;
  decoder: Decoder;
  /** The server's `wal_sender_timeout`; 0 for none. */
  senderTimeoutMs: number;
  /** Whether the server's end of the stream is at work, which explains its silence. */
  senderIsBusy(): Promise<boolean>;
  /** Stage each transaction by itself. */
  perTransaction: boolean;
}

/** Reads the slot, stages what it reads, and confirms what is stored. */
export class ChangeStream {
  /** Not reading, since the feed has no room or the database is being asked something. */
  paused = false;

  private readonly wire: Wire;
  private confirmed: bigint;
  private staged: bigint;
  private stored = Promise.resolve();
  private stagedAt = performance.now();
  private gatheringSince: number | undefined;
  private heardAt = performance.now();
  /** The last read found only a little of a transaction. Waking for each row would slow the server down too. */
  private isAhead = false;
  private urgent = false;
  private awaited: { lsn: bigint; reached: () => void; failed: (error: unknown) => void } | undefined;

  constructor(private readonly parts: StreamParts) {
    const { slot, own, given = own } = parts.names;
    this.confirmed = this.staged = parts.progress.lsn;
    // A replication command knows no backslash escapes.
    const options = `proto_version '1', messages 'true', publication_names '${identifier(given).replaceAll("'", "''")}'`;
    this.wire = new Wire(
      parts.replication,
      `START_REPLICATION SLOT ${slot} LOGICAL ${formatLsn(parts.history.start)} (${options})`,
    );
  }

  /** Ends only by throwing, after which the replication session must be closed. */
  async run(): Promise<never> {
    const { closed } = this.parts.replication;
    closed.addEventListener('abort', () => this.awaited?.failed(closed.reason));
    // It ends with the session, whose failure the reading below reports.
    this.keepAlive().catch(() => {});
    this.sendStatus(true);
    for (;;) {
      await this.drain();
      this.announce();
      if (this.wire.copied) throw new Transient('ConnectionLost', 'PostgreSQL ended the replication stream.');
      const dueInMs = this.dueAt() - performance.now();
      await (dueInMs > 0 ? this.receive(Math.min(dueInMs, SILENCE_MS)) : this.pauseFor(this.flush()));
    }
  }

  /** Resolves once every transaction that commits before `lsn` is stored. */
  async reach(lsn: bigint): Promise<void> {
    if (this.staged < lsn || !this.parts.history.proven) {
      this.parts.replication.closed.throwIfAborted();
      await new Promise<void>((reached, failed) => {
        this.awaited = { lsn, reached, failed };
        this.sendStatus(true);
      });
    }
    await this.stored;
  }

  /** As `reach`, but it hurries neither the server nor a checkpoint. */
  async watchFor(lsn: bigint): Promise<void> {
    const { decoder, progress, replication } = this.parts;
    const hasPassed = (): boolean =>
      this.staged >= lsn || (progress.lsn >= lsn && decoder.changes.empty && !this.paused);
    while (!hasPassed()) await sleep(WATCH_MS, replication.closed);
    await this.stored;
  }

  private async keepAlive(): Promise<void> {
    const { senderTimeoutMs, replication } = this.parts;
    const statusMs = Math.min(STATUS_MS, senderTimeoutMs / 3 || Infinity);
    for await (const _ of beats(statusMs, replication.closed)) this.sendStatus(!this.paused);
  }

  private async drain(): Promise<void> {
    const { decoder, progress, perTransaction } = this.parts;
    const { changes } = decoder;
    const { frames } = this.wire;
    while (this.wire.next()) {
      if (frames.bytes[frames.start] !== XLOG_DATA) {
        this.onKeepalive(frames.bytes, frames.start);
        continue;
      }
      const binding = decoder.decode(frames);
      if (binding) await this.pauseFor(binding);
      const whole = perTransaction && !progress.inTransaction && !changes.empty;
      if (changes.full || whole) await this.pauseFor(this.flush());
    }
    decoder.shorten(frames);
  }

  private onKeepalive(bytes: Buffer, start: number): void {
    const { progress, history } = this.parts;
    const lsn = bytes.readBigUInt64BE(start + 1);
    if (!progress.inTransaction) history.passed(lsn);
    progress.passed(lsn);
    if (bytes[start + 17] !== 1) return;
    // A server that is shutting down asks until all that it has sent is confirmed.
    this.urgent = true;
    this.sendStatus(false);
  }

  private dueAt(): number {
    const { decoder, progress, perTransaction } = this.parts;
    if (perTransaction && progress.inTransaction) return Infinity;
    const moved = progress.lsn > this.staged;
    if (moved && (this.urgent || (this.awaited && progress.lsn >= this.awaited.lsn))) return 0;
    if (decoder.changes.empty) return moved ? this.stagedAt + IDLE_CHECKPOINT_MS : Infinity;
    this.gatheringSince ??= performance.now();
    return Math.min(this.gatheringSince + GATHER_MS, progress.inTransaction ? Infinity : this.heardAt + QUIET_MS);
  }

  private async receive(timeoutMs: number): Promise<void> {
    if (this.isAhead) await nap(NAP_MS);
    const bytes = await this.wire.receive(timeoutMs);
    this.isAhead = bytes > 0 && bytes < FEW_BYTES && this.parts.progress.inTransaction;
    if (bytes === 0) {
      if (performance.now() - this.heardAt < SILENCE_MS) return;
      if (!(await this.parts.senderIsBusy()) && (await this.wire.receive(STATUS_MS / 2)) === 0) throw timedOut();
    }
    this.heardAt = performance.now();
  }

  private async flush(): Promise<void> {
    const { decoder, progress, history, lineage } = this.parts;
    const { lsn, position } = progress;
    const { stored } = await stage(this.parts, decoder.changes.take(), { ...lineage, ...position, last: history.last });
    this.stored = stored.then(() => {
      this.confirmed = lsn;
      this.sendStatus(false);
    });
    // The feed has been told of a failure already.
    this.stored.catch(() => {});
    this.staged = lsn;
    this.stagedAt = performance.now();
    this.gatheringSince = undefined;
    this.urgent = false;
    this.announce();
  }

  private announce(): void {
    if (!this.awaited || this.staged < this.awaited.lsn || !this.parts.history.proven) return;
    this.awaited.reached();
    this.awaited = undefined;
  }

  /** Time spent paused is not the server's silence. */
  private async pauseFor(work: Promise<void>): Promise<void> {
    this.paused = true;
    await work;
    this.paused = false;
    this.heardAt = performance.now();
  }

  private sendStatus(askForReply: boolean): void {
    const status = Buffer.alloc(34, 0);
    status[0] = STATUS!;
    // Moving the slot on would destroy the evidence of a restore.
    const confirmed = this.parts.history.proven ? this.confirmed : 0n;
    // Written, flushed and applied.
    for (const at of [1, 9, 17]) status.writeBigUInt64BE(confirmed, at);
    status.writeBigInt64BE(BigInt(Date.now() - POSTGRES_EPOCH_MS) * 1000n, 25);
    status[33] = Number(askForReply);
    this.wire.send(status);
  }
}
