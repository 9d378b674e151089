import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { HttpDestination } from '../../../../crds/index.js';
import { textOf } from '../../../formats/decode/json-scan.js';
import { objectOf, propertiesOf } from '../../../formats/records/properties.js';
import type { Message } from '../../../model/destination.js';
import { digest } from '../../../model/digest.js';
import type { Properties } from '../../../model/erasure.js';
import { Rejected, Stalled } from '../../../model/errors.js';
import { linesOf } from '../../../model/payload.js';
import type { ObjectSchema } from '../../../model/schema.js';
import { VOID_MARKER } from '../../../model/void-marker.js';
import { type Caller, escaped } from './caller.js';

const PLACEHOLDER = /('?)\{([^{}]*)\}\1/g;
const CONFLICTS = [409, 412];
const OUTCOMES = { max: 100_000, ttl: 600_000 };

/** Writes each row with a call of its own. The engine gives it only the newest record of each key. */
export class RowWriter {
  /** What became of the rows of messages that failed. A retry, or a half of such a message, does not call them again. */
  private readonly outcomes = new LRUCache<string, 'Written' | Rejected>(OUTCOMES);

  constructor(
    private readonly caller: Caller,
    private readonly spec: HttpDestination,
  ) {}

  checkPaths({ object, origin, key }: ObjectSchema): void {
    if (origin === VOID_MARKER.origin) return;
    for (const call of ['upsert', 'create', 'delete'] as const) {
      const names = [...(this.spec[call]?.path.matchAll(PLACEHOLDER) ?? [])].map(([, , name]) => name!);
      const known = ['object', ...(key.length > 0 ? ['key'] : []), ...key];
      const unknown = names.find((name) => !known.includes(name));
      // Only a POST can mean one row without naming it. Anything else might hit them all.
      const needsKey = call === 'delete' || this.spec[call]?.method !== 'POST';
      const lacking =
        this.spec[call] && needsKey && !names.includes('key') ? key.find((name) => !names.includes(name)) : undefined;
      if (call === 'delete' && key.length === 0) continue;
      if (unknown !== undefined)
        throw new Stalled(
          'InvalidPath',
          `${call}.path has {${unknown}}, but ${object} offers only {${known.join('}, {')}}. Correct the path.`,
        );
      if (lacking !== undefined)
        throw new Stalled('InvalidPath', `${call}.path lacks the key of ${object}. Add {${lacking}} or {key} to it.`);
    }
  }

  /** A refused row does not stop the others. */
  async write({ schema, payload }: Message, signal: AbortSignal): Promise<void> {
    if (schema.origin === VOID_MARKER.origin) return;
    const records = new Map<string, Properties>();
    for await (const ndjson of payload.ndjson())
      for (const line of linesOf(ndjson)) records.set(digest(schema.object, line.toString()), propertiesOf(line));

    const { outcomes } = this;
    let failure: { error: unknown } | undefined;
    let refusal: Rejected | undefined;
    await pLimit(this.spec.concurrency).map(records, async ([id, record]) => {
      // A row that is alone is asked for again, since someone may have reset it.
      const known = outcomes.get(id);
      if (known instanceof Rejected && records.size > 1) refusal ??= known;
      else if (known !== 'Written' && !failure) {
        await this.writeRow(schema, record, id, signal).then(
          () => outcomes.set(id, 'Written'),
          (error: unknown) => {
            if (!(error instanceof Rejected)) return void (failure ??= { error });
            refusal ??= error;
            outcomes.set(id, error);
          },
        );
      }
    });
    if (failure) throw failure.error;
    if (refusal) throw refusal;
    for (const id of records.keys()) outcomes.delete(id);
  }

  private async writeRow(
    schema: ObjectSchema,
    record: Properties,
    idempotencyKey: string,
    signal: AbortSignal,
  ): Promise<void> {
    const { caller, spec } = this;
    const { variation, timestamp, deleted } = schema.recordFields;
    const common = { idempotencyKey, signal, refusing: [...CONFLICTS, 404] };
    const to = <Method>({ method, path }: { method: Method; path: string }): { method: Method; path: string } => ({
      method,
      path: filled(path, schema, record),
    });
    if (record.get(deleted) === 'true') {
      await caller.call({ ...common, ...to(spec.delete!), body: spec.delete!.body, absent: [404, 410] });
      return;
    }
    const body = objectOf([...record].filter(([name]) => name !== variation && name !== timestamp && name !== deleted));
    if (await caller.call({ ...common, ...to(spec.upsert!), body, absent: spec.create && [404] })) return;
    await caller.call({ ...common, ...to(spec.create!), body, idempotencyKey: `${idempotencyKey}-create` });
  }
}

/** Between single quotes, as OData has its keys, a quote in the value is doubled. */
function filled(path: string, { object, key }: ObjectSchema, record: Properties): string {
  return path.replace(PLACEHOLDER, (_, quote: string, name: string) => {
    const columns = key.includes(name) ? [name] : key;
    const texts =
      name === 'object' && !key.includes(name) ? [object] : columns.map((column) => textOf(record.get(column)!));
    return quote + texts.map((text) => escaped(quote ? text.replaceAll("'", "''") : text)).join() + quote;
  });
}
