import { setImmediate as yieldTurn } from 'node:timers/promises';
import {
  type Fingerprint,
  highestVariationIn,
  type Packed,
  unpack,
  withoutPairs,
} from '../../formats/fingerprints/packed.js';
import { type Pile, Piles } from './piles.js';

/** The hash of a row that nothing in the destination can equal. */
export const UNMATCHABLE = -1;

export interface Difference {
  kind: 'missing' | 'different' | 'leftOver';
  /** A JSON array, spelled as the destination has a left-over key and as the source has any other. */
  key: string;
  sealedKey?: string;
  /** The destination's highest variation of this key, or 0. */
  variation: number;
}

/** The range of variations of changes made since the source was read. Keys with one are not compared. */
export interface Newer {
  above: number;
  upTo: number;
}

/** One spelling of a key. */
interface Entry {
  spelled: string;
  source?: string;
  sealed?: string;
  wanted: number | null;
  found: number | null;
  variation: number;
  spared: boolean;
}

const PAGE_ROWS = 20_000;

/** The source's and the destination's fingerprints side by side, by table, key and spelling. */
export class Comparison {
  private readonly piles = new Piles();
  private readonly highest = new Map<number, number>();
  private readonly updatesInPlace: boolean;

  constructor({ updatesInPlace = false }: { updatesInPlace?: boolean }) {
    this.updatesInPlace = updatesInPlace;
  }

  /** Takes what the destination should give back for rows of the source. */
  addSource(slot: number, expected: Packed): void {
    this.piles.add(slot, 'source', expected);
  }

  addDestination(slot: number, found: Packed): void {
    this.piles.add(slot, 'destination', found);
    this.highest.set(slot, Math.max(this.highestVariation(slot), highestVariationIn(found)));
  }

  /** Keeps these keys from counting as left over. */
  spare(slot: number, rows: Packed): void {
    this.piles.add(slot, 'spared', rows);
  }

  highestVariation(slot: number): number {
    return this.highest.get(slot) ?? 0;
  }

  forgetDestination(slot: number): void {
    this.piles.forget(slot, 'destination');
    this.highest.delete(slot);
  }

  forget(slot: number): void {
    this.piles.forget(slot, 'source');
    this.forgetDestination(slot);
  }

  differences(slot: number, { above, upTo }: Newer): AsyncGenerator<Difference[]> {
    const isNewer = ({ variation }: Entry): boolean => variation > above && variation <= upTo;
    return this.pages(slot, (spellings) => {
      const isEqual = spellings.length === 1 && spellings[0]!.wanted === spellings[0]!.found;
      return isEqual || spellings.some(isNewer) ? NONE : differencesAmong(spellings, this.updatesInPlace);
    });
  }

  /** The rows of the destination that rank below `variation`. */
  below(slot: number, variation: number): AsyncGenerator<Difference[]> {
    return this.pages(slot, (spellings) =>
      spellings.filter((entry) => isLeftOver(entry) && entry.variation < variation).map(leftOver),
    );
  }

  close(): void {
    this.piles.close();
  }

  /** What `judge` finds among the spellings of each key, letting the publisher's other work run in between. */
  private async *pages(slot: number, judge: (spellings: Entry[]) => Difference[]): AsyncGenerator<Difference[]> {
    const page: Difference[] = [];
    for (const pile of this.piles.of(slot)) {
      for (const spellings of keysIn(pile, this.updatesInPlace)) page.push(...judge(spellings));
      if (page.length >= PAGE_ROWS) yield page.splice(0);
      await yieldTurn();
    }
    if (page.length > 0) yield page;
  }
}

const NONE: Difference[] = [];

/** The spellings of each key in a pile that may differ. */
function keysIn(pile: Pile, updatesInPlace: boolean): Iterable<Entry[]> {
  const keys = new Map<string, Entry[]>();
  const entryOf = ({ key, spelledKey }: Fingerprint): Entry => {
    const spellings = keys.get(key);
    const known = spellings?.find(({ spelled }) => spelled === spelledKey);
    if (known) return known;
    const entry: Entry = { spelled: spelledKey, wanted: null, found: null, variation: -1, spared: false };
    if (spellings) spellings.push(entry);
    else keys.set(key, [entry]);
    return entry;
  };
  const found = updatesInPlace ? rowCounts : highestCounts;
  const [rows, records] = withoutPairs(pile.source, pile.destination).map(unpack);
  for (const row of rows!) want(entryOf(row), row);
  for (const record of records!) found(entryOf(record), record);
  for (const { key } of unpack(pile.spared)) for (const entry of keys.get(key) ?? []) entry.spared = true;
  return keys.values();
}

/** Two keys of the source that the destination takes for one cannot both be there. */
function want(entry: Entry, { hash, sourceKey, sealedKey }: Fingerprint): void {
  if (entry.wanted === null && sourceKey !== undefined) entry.source = sourceKey;
  if (entry.wanted === null && sealedKey !== undefined) entry.sealed = sealedKey;
  entry.wanted = entry.source === sourceKey ? hash : UNMATCHABLE;
}

/** Of two records with one variation a reader may get either, so the one that differs counts. */
function highestCounts(entry: Entry, { hash, variation }: Fingerprint): void {
  if (variation < entry.variation || (variation === entry.variation && hash === entry.wanted)) return;
  entry.found = hash;
  entry.variation = variation;
}

/** In a table a row counts whatever its tombstone says, and of several rows the one that differs. */
function rowCounts(entry: Entry, { hash, variation }: Fingerprint): void {
  if (entry.found === null || entry.found === entry.wanted) entry.found = hash ?? entry.found;
  entry.variation = Math.max(entry.variation, variation);
}

const isLeftOver = ({ wanted, found, spared }: Entry): boolean => wanted === null && found !== null && !spared;

const leftOver = ({ spelled, variation }: Entry): Difference => ({ kind: 'leftOver', key: spelled, variation });

/**
 * Judges the spellings of one key, such as `1` and `1.00`, so that the destination is right both for a reader that
 * takes them for one key and for a reader that tells them apart.
 */
function differencesAmong(spellings: Entry[], updatesInPlace: boolean): Difference[] {
  let strays = spellings.filter(({ wanted }) => wanted === null).sort((a, b) => b.variation - a.variation);
  const rows = spellings.filter(({ wanted }) => wanted !== null);
  if (rows.length === 0)
    return strays.filter(isLeftOver).map((stray) => ({ ...leftOver(stray), variation: strays[0]!.variation }));
  if (updatesInPlace) strays = strays.filter(({ found }) => found !== null);
  const differences: Difference[] = [];
  for (const row of rows) {
    // A typed column gives a key back with digits of its own.
    const isRespelled =
      row.found === null && strays.length > 0 && (updatesInPlace || strays[0]!.variation > row.variation);
    const { found, variation } = isRespelled ? strays.shift()! : row;
    // The row must outrank the other spellings, and the deletes that they will get.
    const rival = updatesInPlace
      ? -1
      : Math.max(-1, ...strays.map((stray) => stray.variation + Number(isLeftOver(stray))));
    if (found === row.wanted && rival < variation) continue;
    const kind = found === null ? 'missing' : 'different';
    differences.push({
      kind,
      key: row.source ?? row.spelled,
      sealedKey: row.sealed,
      variation: Math.max(variation, row.variation, rival - 1, 0),
    });
  }
  return [...differences, ...strays.filter(isLeftOver).map(leftOver)];
}
