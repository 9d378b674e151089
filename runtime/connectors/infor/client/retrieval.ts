import { z } from 'zod';
import { Stalled } from '../../../model/errors.js';
import { slices } from '../../../model/lists.js';
import { badReply } from '../../../kit/http/faults.js';
import type { Reply } from '../../../kit/http/network.js';
import { blocksOf } from './lines.js';
import { RETRIEVAL } from './protocol.js';
import type { Service } from './service.js';

const INDEXED = 'dl_document_indexed_date';
const STORED = 'dl_document_date';

export interface DataObject {
  id: string;
  name?: string;
  /** When it became visible, in epoch milliseconds. Version 1 only knows when it was stored. */
  date: number;
  logicalId?: string;
  corrupt: boolean;
}

const date = z.string().transform(Date.parse).pipe(z.number());
const listing = z.object({
  numFound: z.number(),
  fields: z
    .array(
      z.object({
        dl_id: z.string(),
        dl_document_name: z.string().nullish(),
        [INDEXED]: date.optional(),
        [STORED]: date.optional(),
        dl_from_logical_id: z.string().nullish(),
        dl_corrupt: z.unknown().optional(),
      }),
    )
    .default([]),
});

export interface Page {
  objects: DataObject[];
  more: boolean;
  total: number;
}

export const allOf = (conditions: string[]): string => conditions.map((condition) => `(${condition})`).join(' and ');

export const named = (object: string): string => `dl_document_name eq '${object}'`;

/** Lists and fetches data objects. A filter is a list of conditions that must all hold. */
export class Retrieval {
  private readonly dateProperty: typeof INDEXED | typeof STORED;

  constructor(
    readonly service: Service,
    private readonly version: 1 | 2,
  ) {
    this.dateProperty = version === 1 ? STORED : INDEXED;
  }

  /**
   * The matching objects from the date `since`, oldest first. Page numbers reach only 10,000 results and shift when
   * objects arrive, so each page starts from the last date of the one before.
   */
  async *list(filter: string[], since: number, signal: AbortSignal): AsyncGenerator<DataObject[]> {
    const first = await this.page([...filter, this.dated('ge', since)], signal);
    if (!first.more) return yield first.objects;
    // Stop at the date that is newest now. Following new arrivals could skip an object that appears late.
    const bounded = [...filter, this.dated('le', (await this.newest(filter, signal)) ?? since)];
    for (let from = this.dated('ge', since); ;) {
      const { objects, more } = await this.page([...bounded, from], signal);
      if (!more) return yield objects;
      const last = objects.at(-1)!.date;
      if (objects[0]!.date < last) {
        yield objects.filter((object) => object.date < last);
        from = this.dated('ge', last);
      } else {
        yield* this.tied([...filter, this.dated('ge', last), this.dated('le', last)], objects, signal);
        from = this.dated('gt', last);
      }
    }
  }

  /** The date of the newest matching object. */
  async newest(filter: string[], signal: AbortSignal): Promise<number | undefined> {
    return (await this.latest(filter, 1, signal)).objects[0]?.date;
  }

  /** So many of the matching objects, newest first, and the number of all. */
  latest(filter: string[], records: number, signal: AbortSignal): Promise<Page> {
    return this.page([...filter, this.dated('ge', 0)], signal, 'desc', records);
  }

  /** How many matching objects there are between two dates, both included. */
  async count(filter: string[], from: number, until: number, signal: AbortSignal): Promise<number> {
    return (await this.page([...filter, this.dated('ge', from), this.dated('le', until)], signal, 'desc', 1)).total;
  }

  /** The payload, inflated. */
  async *read(id: string, signal: AbortSignal): AsyncGenerator<Buffer> {
    yield* (await this.payload(id, signal)).chunks();
  }

  /** The payload in blocks of whole lines. */
  async *lines(id: string, signal: AbortSignal): AsyncGenerator<Buffer> {
    yield* blocksOf((await this.payload(id, signal)).fleetingChunks(), `The data object ${id}`);
  }

  async purge(ids: string[], signal: AbortSignal): Promise<void> {
    for (const id of slices(ids, RETRIEVAL.purgedAtOnce))
      await (await this.service.insist('/dataobjects/ids', { method: 'DELETE', query: { id }, signal })).accept();
  }

  async check(signal: AbortSignal): Promise<void> {
    await this.newest([], signal);
  }

  private payload(id: string, signal: AbortSignal): Promise<Reply> {
    const headers = { accept: 'application/octet-stream', 'accept-encoding': 'deflate' };
    const call = { headers, bringsRows: true, signal };
    return this.version === 1
      ? this.service.insist('/payloads/streambyid', { ...call, query: { datalakeId: id } })
      : this.service.insist(`/dataobjects/${encodeURIComponent(id)}`, call);
  }

  /** Pages by id through objects that share one date and fill more than a page. */
  private async *tied(filter: string[], first: DataObject[], signal: AbortSignal): AsyncGenerator<DataObject[]> {
    let page: Omit<Page, 'total'> = { objects: first, more: true };
    yield first;
    while (page.more) {
      page = await this.page([...filter, `dl_id gt '${page.objects.at(-1)!.id}'`], signal);
      yield page.objects;
    }
  }

  private dated(operator: string, date: number): string {
    return `${this.dateProperty} ${operator} '${new Date(date).toISOString()}'`;
  }

  private async page(
    conditions: string[],
    signal: AbortSignal,
    order = 'asc',
    records = RETRIEVAL.pageSize,
  ): Promise<Page> {
    const filter = allOf(conditions);
    const query = { filter, sort: [`${this.dateProperty}:${order}`, `dl_id:${order}`], page: 1, records };
    const path = this.version === 1 ? '/payloads/list' : '/dataobjects';
    const reply = await this.service.insist(path, { query, expect: [400], signal });
    if (!reply.ok) {
      await reply.discard();
      throw new Stalled('InvalidFilter', `${this.service.peer} refuses the filter ${filter}. Check its syntax.`);
    }
    const { numFound, fields } = await reply.json(listing);
    const undated = fields.some((object) => object[this.dateProperty] === undefined);
    if (undated || (numFound > 0 && fields.length === 0)) throw badReply(this.service.peer);
    const objects = fields.map((object) => ({
      id: object.dl_id,
      name: object.dl_document_name ?? undefined,
      date: object[this.dateProperty]!,
      logicalId: object.dl_from_logical_id ?? undefined,
      corrupt: String(object.dl_corrupt) === 'true',
    }));
    return { objects, more: numFound > objects.length, total: numFound };
  }
}
