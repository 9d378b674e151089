import type { Json } from '../../../model/schema.js';
import type { FileObject } from './columns.js';
import type { Arrival } from './inbox.js';

const MOST_RECENT = 50;
const MOST_PLACES = 200;
const MICROSECOND = 0.001;

const names = new Intl.Collator('en', { numeric: true });

/** One content of a file, and its time. */
export type Delivery = { key: string; at: number };

/** The place of a file that could not be taken yet. One that was `refused` as late at a time loses it when touched. */
type Place = Delivery & { refused?: number };

type Stored = { shape: string; count: number; recent: Delivery[]; places: Place[] };

/** The order of an object's files, which decides whose row a key gets. It outlasts the files, in the ledger. */
export class Deliveries {
  private readonly stored: Stored;
  private isChanged = false;

  constructor(
    private readonly object: FileObject,
    shape: string,
    entry: Json | undefined,
  ) {
    const stored = entry as Stored | undefined;
    this.stored = stored?.shape === shape ? stored : { shape, count: 0, recent: [], places: [] };
    // `orderBy` may have changed.
    this.stored.recent.sort(this.compare);
  }

  /** How many there have been. */
  get count(): number {
    return this.stored.count;
  }

  /** The newest ones, oldest first. */
  get recent(): Delivery[] {
    return this.stored.recent;
  }

  /** Oldest first. */
  readonly compare = (a: Delivery, b: Delivery): number =>
    (this.object.orderBy === 'Name' ? 0 : a.at - b.at) ||
    names.compare(a.key, b.key) ||
    +(a.key > b.key) - +(a.key < b.key);

  /** Clocks are coarse, so a file that comes after another of the same time is not older than that. */
  isOlder(one: Delivery, other: Delivery): boolean {
    if (one.key === other.key) return false;
    return this.object.orderBy === 'Name' ? this.compare(one, other) < 0 : one.at < other.at;
  }

  /** When a file was written, or else when it first came, if it has been corrected or completed since. */
  timeOf({ file }: Arrival): number {
    const written = +file.modifiedAt;
    const place = this.stored.places.find(({ key }) => key === file.key);
    return place && (place.refused ?? written) === written ? place.at : written;
  }

  /** The time to store for a file that follows `newest`. One in the future would make every file late until then. */
  timeForNewest({ at }: Delivery, newest = this.recent.at(-1)): number {
    const [now, last] = [Date.now(), newest?.at ?? 0];
    return at >= last && at <= now ? at : Math.max(Math.min(at, now), last + MICROSECOND);
  }

  keepPlace(arrival: Arrival, isRefused = false): void {
    const { key, modifiedAt } = arrival.file;
    const place = { key, at: this.timeOf(arrival), ...(isRefused && { refused: +modifiedAt }) };
    const others = this.stored.places.filter((other) => other.key !== key);
    if (others.length < MOST_PLACES) this.setPlaces([...others, place].sort(this.compare));
  }

  /** A later file under the name of one that was removed is a new one. */
  dropPlacesBut(listed: Arrival[]): void {
    const keys = new Set(this.stored.places.length > 0 ? listed.map(({ file }) => file.key) : []);
    this.setPlaces(this.stored.places.filter(({ key }) => keys.has(key)));
  }

  /** `continued` is the delivery that this one only adds to. */
  add(delivery: Delivery, continued?: Partial<Delivery>): void {
    const { stored } = this;
    const others = stored.recent.filter(({ key, at }) => key !== continued?.key || at !== continued.at);
    stored.recent = [...others, delivery].sort(this.compare).slice(-MOST_RECENT);
    stored.places = stored.places.filter(({ key }) => key !== delivery.key);
    if (!continued) stored.count++;
    this.isChanged = true;
  }

  /** The ledger's entry, if it has changed since the last call. */
  changes(): Record<string, Json> {
    const entries = this.isChanged ? { [deliveriesIdOf(this.object)]: { ...this.stored } } : {};
    this.isChanged = false;
    return entries;
  }

  private setPlaces(places: Place[]): void {
    this.isChanged ||= JSON.stringify(places) !== JSON.stringify(this.stored.places);
    this.stored.places = places;
  }
}

export const deliveriesIdOf = ({ name }: FileObject): string => `deliveries:${name}`;
