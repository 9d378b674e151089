import { text } from 'node:stream/consumers';
import type { Format, Layout } from '../../../formats/writing/format.js';
import { type ObjectStore, OWN_FOLDER, segmentOf } from '../../../kit/object-stores/object-store.js';
import { assertClaim, type Claim, claimOf, FORMAT_VERSION, parseClaim, type Place } from '../../../kit/ownership.js';
import { admit, answersForAll, takenOverBy } from '../../../kit/writers.js';
import type { FlowContext } from '../../../model/context.js';
import type { Prepared, Writer } from '../../../model/destination.js';
import type { ObjectSchema } from '../../../model/schema.js';

type FileClaim = Claim & { layout?: Layout };

const bytesOf = (claim: FileClaim): Buffer[] => [Buffer.from(`${JSON.stringify(claim)}\n`)];

/**
 * An object's claim, and one file for each flow that writes to it. No lock is needed: only one flow can create the
 * claim, and two that rewrite it at once may lose a note in it, but never each other's files.
 */
export class Marker {
  readonly #folder: string;
  readonly #claimKey: string;
  readonly #flows: string;
  readonly #place: Place;

  constructor(
    private readonly store: ObjectStore,
    private readonly schema: ObjectSchema,
    private readonly context: FlowContext,
  ) {
    this.#folder = `${OWN_FOLDER}/objects/${segmentOf(schema.object)}`;
    this.#claimKey = `${this.#folder}/claim.json`;
    this.#flows = `${this.#folder}/flows/`;
    const removal = `remove the folders ${segmentOf(schema.object)} and ${this.#folder} there`;
    this.#place = { what: `The object ${schema.object} in ${store.location}`, removal };
  }

  async claim(
    writer: Writer | undefined,
    format: Format,
    signal: AbortSignal,
  ): Promise<Prepared & Pick<FileClaim, 'layout'>> {
    const { store, schema } = this;
    const { what } = this.#place;
    const keys = await this.#keys(signal);
    if (!keys.includes(this.#claimKey)) {
      const isEmpty = !(await this.#hasFile('', signal));
      const layout = format.extend?.(schema, { isFormat1: false, types: [] });
      const claim = { ...claimOf(schema, isEmpty), writers: admit(undefined, writer, what).writers, layout };
      await store.create(this.#claimKey, bytesOf(claim), signal);
    }
    let found = await this.#read(signal);
    let isFormat1 = false;
    if (format.extend && !found.layout) {
      isFormat1 = await this.#hasFile(format.extension, signal);
      // Another pod may have written those files, and a layout just before them, so read the claim again.
      found = await this.#read(signal);
    }
    const claim = this.#checked(takenOverBy(writer, found, this.#flowsIn(keys), schema));
    const { writers, ...prepared } = admit(claim, writer, what);
    const layout = format.extend?.(schema, claim.layout ?? { isFormat1, types: [] }) ?? claim.layout;
    const next = { ...claim, formatVersion: FORMAT_VERSION, writers, layout };
    if (JSON.stringify(next) !== JSON.stringify(found)) await store.write(this.#claimKey, bytesOf(next), signal);
    const { flowId } = this.context;
    if (!this.#flowsIn(keys).includes(flowId))
      await store.write(this.#flows + flowId, [Buffer.from(`${flowId}\n`)], signal);
    return { ...prepared, layout };
  }

  async isOurs(signal: AbortSignal): Promise<boolean> {
    const keys = await this.#keys(signal);
    if (!keys.includes(this.#claimKey)) return false;
    const { created, writers } = this.#checked(await this.#read(signal));
    return created && answersForAll(this.context, this.schema.object, this.#flowsIn(keys), writers);
  }

  #flowsIn(keys: string[]): string[] {
    return keys.filter((key) => key !== this.#claimKey).map((key) => key.slice(this.#flows.length));
  }

  async #read(signal: AbortSignal): Promise<FileClaim> {
    return parseClaim(await text(this.store.read(this.#claimKey, signal)), this.#place);
  }

  #checked(claim: FileClaim): FileClaim {
    assertClaim(claim, this.schema, this.#place);
    return claim;
  }

  async #keys(signal: AbortSignal): Promise<string[]> {
    const keys = [];
    for await (const { key } of this.store.list(this.#folder, signal)) keys.push(key);
    return keys;
  }

  async #hasFile(extension: string, signal: AbortSignal): Promise<boolean> {
    for await (const { key } of this.store.list(segmentOf(this.schema.object), signal))
      if (key.endsWith(extension)) return true;
    return false;
  }
}
