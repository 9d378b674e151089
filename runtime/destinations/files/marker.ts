import { text } from 'node:stream/consumers';
import { type ObjectStore, OWN_FOLDER } from '../../connections/object-store.js';
import type { ObjectSchema } from '../../schema.js';
import { assertClaim, type Claim, claimOf } from '../ownership.js';

/** One path segment that is no other name's, cannot leave its parent and is not hidden. */
export function segmentOf(name: string): string {
  return name.replace(/^\.|[%/\\\p{Cc}]/gu, (character) => (character === '.' ? '%2E' : encodeURIComponent(character)));
}

/** An object's claim, and a file for each flow that writes to it. Neither is ever rewritten, so no lock is needed. */
export class Marker {
  readonly #folder: string;
  readonly #claimKey: string;
  readonly #flowKey: string;

  constructor(
    private readonly store: ObjectStore,
    private readonly schema: ObjectSchema,
    private readonly flowId: string,
  ) {
    this.#folder = `${OWN_FOLDER}/objects/${segmentOf(schema.object)}`;
    this.#claimKey = `${this.#folder}/claim.json`;
    this.#flowKey = `${this.#folder}/flows/${flowId}`;
  }

  async claim(signal: AbortSignal): Promise<void> {
    const keys = await this.#keys(signal);
    if (!keys.includes(this.#claimKey)) {
      const claim = claimOf(this.schema, await this.#isEmpty(signal));
      await this.store.create(this.#claimKey, [Buffer.from(`${JSON.stringify(claim)}\n`)], signal);
    }
    await this.#read(signal);
    if (!keys.includes(this.#flowKey)) await this.store.write(this.#flowKey, [Buffer.from(`${this.flowId}\n`)], signal);
  }

  async isOurs(signal: AbortSignal): Promise<boolean> {
    const keys = await this.#keys(signal);
    const alone = keys.every((key) => key === this.#claimKey || key === this.#flowKey);
    return alone && keys.includes(this.#claimKey) && (await this.#read(signal)).created;
  }

  async #read(signal: AbortSignal): Promise<Claim> {
    const removal = `remove the folders ${segmentOf(this.schema.object)} and ${this.#folder} there`;
    return assertClaim(await text(this.store.read(this.#claimKey, signal)), this.schema, this.store.location, removal);
  }

  async #keys(signal: AbortSignal): Promise<string[]> {
    const keys = [];
    for await (const { key } of this.store.list(this.#folder, signal)) keys.push(key);
    return keys;
  }

  async #isEmpty(signal: AbortSignal): Promise<boolean> {
    for await (const _ of this.store.list(segmentOf(this.schema.object), signal)) return false;
    return true;
  }
}
