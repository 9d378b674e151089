import { bodyOf, endOf, secondsOf } from './events.js';
import { type Gtid, type GtidSet, gtidSetOf } from './gtids.js';
import { type Checkpoint, isBefore, logReplaced, type Place } from './position.js';
import type { Start } from './resume.js';

/** How far the log has been read. */
export class Progress {
  /** Where the last whole transaction ends, or further. Undefined until the server has named its file. */
  place?: Place;
  /** The server's time at `place`, in epoch seconds. */
  time: number;
  /** The last event of a transaction that was read. */
  private logged: Place;
  private nextFile?: Place;
  private born?: number;
  private gtids?: GtidSet;
  private current?: Gtid;
  /** Row events of the transaction under way: how many have been read, and how many an earlier reader staged. */
  private rowEvents = 0;
  private stagedBefore: number;
  /** The server is still leaving out what was read on another one, so `place` lies too far back. */
  private isSeeking: boolean;

  constructor(
    private readonly server: { id: string; isMaria: boolean },
    private readonly start: Start,
  ) {
    const { from, end, gtids, time, staged = 0 } = start;
    this.isSeeking = typeof from === 'string';
    this.logged = typeof from === 'string' ? end : from;
    this.gtids = gtids === undefined ? undefined : gtidSetOf(server.isMaria, gtids);
    this.time = time;
    this.stagedBefore = staged;
  }

  get checkpoint(): Checkpoint {
    const { start, born, time } = this;
    const place = this.place!;
    const isEarly = isBefore(place, start.end);
    return {
      ...place,
      server: this.isSeeking && isEarly ? '' : this.server.id,
      born,
      gtids: start.hasLaterGtids && isEarly ? undefined : this.gtids?.toString(),
      staged: Math.max(this.rowEvents, this.stagedBefore) || undefined,
      time: Math.floor(time),
    };
  }

  /** What must be visible for a query to see all that was read, the transaction under way included. */
  get read(): [Place, gtids: string | undefined] {
    const { gtids, current } = this;
    return [this.logged, gtids && [gtids.toString(), current ? `${current.source}:${current.number}` : ''].join()];
  }

  /** The place moves only with the format event that follows, which tells the file's age. */
  rotate(event: Buffer): void {
    const body = bodyOf(event);
    this.nextFile = { offset: body.number(8), file: body.text() };
  }

  beginFile(format: Buffer): void {
    const { born } = this.start;
    if (!this.place && born !== undefined && born !== secondsOf(format)) throw logReplaced();
    if (!this.nextFile) return;
    this.requireUpTo(this.nextFile);
    [this.place, this.born, this.nextFile] = [this.nextFile, secondsOf(format), undefined];
  }

  /** Throws if the log now ends, or goes on, before what was read of it: it was reset under the stream. */
  requireUpTo(end: Place): void {
    if (this.place && isBefore(end, this.place)) throw logReplaced();
  }

  /** A heartbeat, which says that the server has sent all of a file up to its offset. */
  beat(event: Buffer): void {
    if (bodyOf(event).text() === this.place?.file) this.pass(event);
  }

  /** An event between transactions. Those that the server makes up for the stream have no offset. */
  pass(event: Buffer): void {
    if (this.place && endOf(event) > this.place.offset) this.place = { file: this.place.file, offset: endOf(event) };
  }

  begin(gtid: Gtid | undefined): void {
    this.logged = { ...this.place! };
    this.current = gtid;
    // GTIDs were switched off, and no longer tell all that was read.
    if (!gtid) this.gtids = undefined;
  }

  /** An event within a transaction. Its offset has 32 bits, and may have wrapped. */
  advance(event: Buffer): void {
    if (endOf(event) !== 0) this.logged.offset += (endOf(event) - this.logged.offset) >>> 0;
  }

  /** Counts a row event, and says whether it is new. The server repeats a whole transaction. */
  countRows(): boolean {
    return ++this.rowEvents > this.stagedBefore;
  }

  end(micros: number): void {
    if (this.current) this.gtids?.add(this.current);
    this.place = { ...this.logged };
    this.time = micros / 1e6;
    this.current = undefined;
    this.rowEvents = this.stagedBefore = 0;
    this.isSeeking = false;
  }
}
