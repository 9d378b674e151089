import { createHash } from 'node:crypto';
import { bytes, type HttpList } from '../../../../crds/index.js';
import { type HttpClient, inLowerCase, insisting } from '../../../kit/http/client.js';
import { urlOf } from '../../../kit/http/urls.js';
import { Stalled } from '../../../model/errors.js';
import { Cursor, type Position } from './cursor.js';
import { type Fields, Page } from './page.js';
import { Paging } from './paging.js';

const BATCH_RECORDS = 1000;
const BATCH_CHARACTERS = 1_000_000;
/** What services answer to a delta link that they no longer know. */
const EXPIRED = [400, 404, 410];

export interface Setting {
  client: HttpClient;
  list: HttpList;
  maxReplySize: string;
}

/** Where a read of changes begins. `reached` is how far the last read came, which may be past `position`. */
export type Start = { position?: Position; reached?: Position; deltaLink?: string };

/** One read of a list, page by page. */
export class Reading {
  /** Where the next read may begin. It is set only after the last page, since pages need not be in order. */
  end?: Start;

  constructor(
    private readonly setting: Setting,
    private readonly start: Start = {},
    private readonly wanted: 'Whole' | 'Changes' = 'Whole',
  ) {}

  /** It ends early, without an `end`, if the delta link has expired. */
  async *batches(signal: AbortSignal): AsyncGenerator<Fields[]> {
    const { client, list } = this.setting;
    const { position, deltaLink } = this.wanted === 'Changes' ? this.start : {};
    const whole = urlOf(client, list.path);
    const paging = deltaLink
      ? new Paging({ ...list, paging: undefined }, deltaLink)
      : new Paging(list, position ? Cursor.urlFrom(whole, list.cursor!, position) : whole);
    const cursor = list.cursor?.field ? new Cursor(list.cursor) : undefined;
    for (;;) {
      // Where a link or a token has promised a page, no content is a fault.
      const mayBeEmpty = paging.pages === 0 ? position !== undefined : paging.isNumbered;
      const page = await insisting(() => this.fetch(paging.url!, mayBeEmpty, signal), signal);
      if (page === 'Expired') return;
      if (page !== 'Empty') yield* this.batchesOf(page, paging, cursor);
      if (page !== 'Empty' && paging.url !== undefined) continue;
      this.end = this.endOf(paging, cursor, page === 'Empty' ? undefined : page);
      return;
    }
  }

  private endOf(paging: Paging, cursor: Cursor | undefined, last: Page | undefined): Start {
    if (!cursor) return { deltaLink: last && this.setting.list.key?.length ? paging.deltaLinkOf(last) : undefined };
    const before = this.start.reached;
    const reached = cursor.next(before, Date.parse(String(last?.headers.date)) || Date.now());
    // A record that slipped between two pages gets a second chance.
    return { position: paging.mayHaveShifted ? (before ?? reached) : reached, reached };
  }

  private *batchesOf(page: Page, paging: Paging, cursor: Cursor | undefined): Generator<Fields[]> {
    const { name, key = [], records } = this.setting.list;
    const keys = createHash('sha256');
    let [batch, count, size]: [Fields[], number, number] = [[], 0, 0];
    for (const record of page.records(records)) {
      if (key.length === 0 && paging.pages > 0)
        throw new Stalled(
          'NoUsableKey',
          `${name} has several pages, which may shift while they are read. Set its key.`,
        );
      // The removed records of a delta may come without their keys.
      keys.update(
        JSON.stringify(key.every((field) => record.has(field)) ? key.map((field) => record.get(field)) : [...record]),
      );
      cursor?.see(record);
      count++;
      for (const json of record.values()) size += json.length;
      if (batch.push(record) < BATCH_RECORDS && size < BATCH_CHARACTERS) continue;
      yield batch;
      [batch, size] = [[], 0];
    }
    paging.pass(page, count, keys.digest('base64'));
    if (batch.length > 0) yield batch;
  }

  private async fetch(url: string, mayBeEmpty: boolean, signal: AbortSignal): Promise<Page | 'Empty' | 'Expired'> {
    const { client, list, maxReplySize } = this.setting;
    const headers = { 'accept-encoding': 'gzip', ...inLowerCase(list.headers) } as Record<string, string>;
    if (list.cursor?.delta) headers.prefer = [headers.prefer ?? [], 'odata.track-changes'].flat().join(', ');
    const reply = await client.follow(url, {
      headers,
      expect: this.wanted === 'Changes' && this.start.deltaLink ? EXPIRED : [],
      signal,
    });
    if (!reply.ok || (reply.status === 204 && mayBeEmpty)) {
      await reply.discard();
      return reply.ok ? 'Empty' : 'Expired';
    }
    const body = await reply.bytes(bytes(maxReplySize));
    if (body) return new Page(body, reply.url, reply.headers, client.peer);
    throw new Stalled(
      'ReplyTooLarge',
      `A reply for ${list.name} is larger than ${maxReplySize}. Ask for smaller pages, or raise maxReplySize.`,
    );
  }
}
