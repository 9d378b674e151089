import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ObjectStore } from '../../../kit/object-stores/object-store.js';
import { Stalled } from '../../../model/errors.js';
import {
  completed,
  jsonOf,
  type Metadata,
  newMetadata,
  nextTimeOf,
  parseJson,
  type Properties,
  type Schema,
  type Update,
  updated,
} from '../format/metadata.js';
import type { Catalog, Version } from './catalog.js';
import { folderNameOf, urlOf } from './locations.js';

/** Earlier metadata files stay for readers that have just followed the hint. */
const VERSIONS_KEPT = 20;
const CACHED_BYTES = 32 * 2 ** 20;

const fileOf = (number: number): string => `metadata/v${number}.metadata.json`;

/** Tables without a catalog. Whoever creates the next metadata file has committed. */
export class Folders implements Catalog {
  readonly #parsed = new LRUCache<string, { bytes: Buffer; metadata: Metadata }>({
    maxSize: CACHED_BYTES,
    sizeCalculation: ({ bytes }) => bytes.length,
  });
  readonly #hinted = new Map<string, number>();

  constructor(private readonly store: ObjectStore) {}

  placeOf(object: string): ReturnType<Catalog['placeOf']> {
    return { what: `The table ${this.store.location}/${folderNameOf(object)}`, removal: 'remove its folder' };
  }

  async load(object: string, signal: AbortSignal): Promise<Version | undefined> {
    const { store } = this;
    const folder = folderNameOf(object);
    const number = (await this.#numbers(folder, signal)).at(-1);
    if (number === undefined) return undefined;
    const key = `${folder}/${fileOf(number)}`;
    const bytes = await store.bytes(key, signal);
    const known = this.#parsed.get(folder);
    const metadata = known?.bytes.equals(bytes) ? known.metadata : this.#parse(key, bytes);
    this.#parsed.set(folder, { bytes, metadata });
    // Each commit lists the metadata files, so the many manifests lie apart.
    return { metadata, number, store, folder, manifests: 'metadata/manifests' };
  }

  async create(object: string, schema: Schema, properties: Properties, signal: AbortSignal): Promise<boolean> {
    const folder = folderNameOf(object);
    for await (const _ of this.store.list(folder, signal)) {
      if ((await this.#numbers(folder, signal)).length > 0) return false;
      const { what, removal } = this.placeOf(object);
      throw new Stalled('ObjectConflict', `${what} was not created by Sluice. Set another objectName, or ${removal}.`);
    }
    return this.#write(folder, 1, newMetadata(randomUUID(), urlOf(this.store, folder), schema, properties), signal);
  }

  async commit(
    _: string,
    { metadata, number, folder }: Version,
    updates: Update[],
    signal: AbortSignal,
  ): Promise<boolean> {
    if (updates.length === 0) {
      if (this.#hinted.get(folder) !== number) await this.#hint(folder, number!, signal);
      return true;
    }
    const previous = {
      'metadata-file': `${metadata.location}/${fileOf(number!)}`,
      'timestamp-ms': metadata['last-updated-ms'],
    };
    const next = {
      ...updates.reduce(updated, metadata),
      'last-updated-ms': nextTimeOf(metadata),
      'metadata-log': [...metadata['metadata-log'], previous].slice(1 - VERSIONS_KEPT),
    };
    return this.#write(folder, number! + 1, next, signal);
  }

  async close(): Promise<void> {
    this.store.close();
  }

  async #write(folder: string, number: number, metadata: Metadata, signal: AbortSignal): Promise<boolean> {
    const { store } = this;
    const bytes = Buffer.from(jsonOf(metadata));
    if (!(await store.win(`${folder}/${fileOf(number)}`, [bytes], signal))) return false;
    // A writer that was frozen can create a number again that has been used and removed meanwhile.
    const numbers = await this.#numbers(folder, signal);
    if (numbers.at(-1) !== number) return false;
    this.#parsed.set(folder, { bytes, metadata });
    await this.#hint(folder, number, signal);
    for (const old of numbers.filter((each) => each <= number - VERSIONS_KEPT))
      await store.remove(`${folder}/${fileOf(old)}`, signal);
    return true;
  }

  /** Two writers' hints may arrive in either order, so each looks afterwards whether its own is still right. */
  async #hint(folder: string, number: number, signal: AbortSignal): Promise<void> {
    await this.store.write(`${folder}/metadata/version-hint.text`, [Buffer.from(String(number))], signal);
    const newest = (await this.#numbers(folder, signal)).at(-1) ?? number;
    if (newest > number) return this.#hint(folder, newest, signal);
    this.#hinted.set(folder, number);
  }

  async #numbers(folder: string, signal: AbortSignal): Promise<number[]> {
    const names = await this.store.names(`${folder}/metadata`, signal);
    return names.flatMap((name) => Number(/^v(\d+)\.metadata\.json$/.exec(name)?.[1]) || []).sort((a, b) => a - b);
  }

  #parse(key: string, bytes: Buffer): Metadata {
    try {
      return completed(parseJson(bytes.toString()) as Metadata);
    } catch {
      throw new Stalled(
        'FileDamaged',
        `${this.store.location}/${key} is damaged. Remove it, then verify with --repair.`,
      );
    }
  }
}
