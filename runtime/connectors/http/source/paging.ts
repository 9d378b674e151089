import type { HttpList } from '../../../../crds/index.js';
import { withParameter } from '../../../kit/http/urls.js';
import { Stalled } from '../../../model/errors.js';
import type { Page } from './page.js';

const NEXT_LINKS = ['@odata.nextLink', '@nextLink', 'odata.nextLink', 'd.__next'];
const DELTA_LINKS = ['@odata.deltaLink', '@deltaLink'];
const COUNTS = ['@odata.count', '@count', 'd.__count'];
/** The names under which applications tell of a further page. */
const MORE = /(^|\.)(has_?(more|next_?(page)?)|next_?(page|cursor|records)?_?(url|link|token)?)$/i;
const TOTAL = /(^|\.)total_?(count|results|records|items|elements|entries)$/i;

/** A page that comes this often is no chance of shifting pages. */
const MOST_SIGHTINGS = 3;
const MOST_EMPTY_PAGES = 1000;

/** Finds the pages of one read of a list. */
export class Paging {
  /** Undefined after the last page. */
  url: string | undefined;
  pages = 0;
  private records = 0;
  private emptyPages = 0;
  private readonly sightings = new Map<string, number>();

  constructor(
    private readonly list: HttpList,
    private readonly first: string,
  ) {
    this.url = this.numbered() ?? first;
  }

  /** Moves past a page. `content` is equal for pages with the same records. */
  pass(page: Page, records: number, content: string): void {
    this.pages++;
    this.records += records;
    this.emptyPages = records > 0 ? 0 : this.emptyPages + 1;
    const seen = records > 0 ? content : this.url!;
    this.sightings.set(seen, (this.sightings.get(seen) ?? 0) + 1);
    if (this.sightings.get(seen) === MOST_SIGHTINGS || this.emptyPages > MOST_EMPTY_PAGES) throw this.endless();
    this.url = this.after(page, records);
  }

  get isNumbered(): boolean {
    return this.numbered() !== undefined;
  }

  /** Whether records came in several pages, between which one may have slipped through. */
  get mayHaveShifted(): boolean {
    return this.pages - this.emptyPages > 1;
  }

  deltaLinkOf(page: Page): string | undefined {
    return this.resolved(page, DELTA_LINKS.map((name) => page.text(name)).find(Boolean));
  }

  private after(page: Page, records: number): string | undefined {
    const { paging } = this.list;
    if (!paging) return this.linked(page);
    if (paging.next) return this.resolved(page, page.has(paging.next) ? page.text(paging.next) : undefined);
    // A server may cap the size of its pages, so only an empty one is known to be the last.
    if (!paging.token) return records > 0 ? this.numbered() : undefined;
    const token = page.has(paging.token.field) ? page.text(paging.token.field) : undefined;
    const next = token && withParameter(this.first, paging.token.parameter, token);
    // Some servers end by giving the same token for an empty page.
    return next === this.url && records === 0 ? undefined : next;
  }

  private numbered(): string | undefined {
    const { offset, page, firstPage = 1 } = this.list.paging ?? {};
    if (offset) return withParameter(this.first, offset, String(this.records));
    return page && withParameter(this.first, page, String(firstPage + this.pages));
  }

  private linked(page: Page): string | undefined {
    const next = this.resolved(page, page.nextLink ?? NEXT_LINKS.map((name) => page.text(name)).find(Boolean));
    if (next || this.pages > 1) return next;
    const { fields } = page;
    const counts = [...COUNTS, ...fields.filter((field) => TOTAL.test(field))].map((field) => page.text(field));
    const isShort = [page.headers['x-total-count'], ...counts].some((total) => Number(total) > this.records);
    if (!isShort && !fields.some((field) => MORE.test(field) && page.has(field))) return undefined;
    throw new Stalled(
      'PagingNeeded',
      `${this.list.name} has more records than its first page, and no link to the next. Set paging.`,
    );
  }

  private resolved(page: Page, link: string | undefined): string | undefined {
    if (link === undefined) return undefined;
    const url = URL.parse(link, page.url);
    if (!url) throw new Stalled('WrongUrl', `A reply for ${this.list.name} has a link that is no URL. Check paging.`);
    return this.list.ownLinks ? Object.assign(new URL(this.first), { search: url.search }).href : url.href;
  }

  private endless(): Stalled {
    const { name, paging } = this.list;
    const parameter = paging?.token?.parameter ?? paging?.offset ?? paging?.page;
    const cause = parameter ? `the server seems to ignore the parameter ${parameter}` : 'its links lead in a circle';
    return new Stalled('PagingIgnored', `The same page of ${name} keeps coming: ${cause}. Check paging.`);
  }
}
