import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'csv-parse/sync';
import { z } from 'zod';
import { isBlank } from '../../../formats/decode/json-lines.js';
import { Stalled, Transient } from '../../../model/errors.js';
import { linesOf } from '../../../model/payload.js';
import { badReply } from '../../../kit/http/faults.js';
import { blocksOf } from './lines.js';
import type { Reply } from '../../../kit/http/network.js';
import { COMPASS } from './protocol.js';
import type { Service } from './service.js';

const { rates } = COMPASS;
const HOLD_SECONDS = 20;
const POLL_MS = 250;
const CANCEL_MS = 2000;
const FIRST_PAGE_ROWS = 1000;
const LONGEST_FAILURE = 500;

const submitted = z.object({ queryId: z.string() });
const column = z.union([z.string(), z.object({ name: z.string() }).transform(({ name }) => name)]);
const progress = z.looseObject({
  status: z.string(),
  rowCount: z
    .union([z.int().min(0), z.string().regex(/^\d+$/).transform(Number)])
    .optional()
    .catch(undefined),
  columns: z.array(column).optional().catch(undefined),
});

/** A job that has finished. One that an earlier release stored has no `rowCount`. */
export type Finished = { queryId: string; rowCount?: number };

/** Compass keeps a result for about 20 hours. */
export class ResultExpired extends Transient {
  constructor() {
    super('ResultExpired', 'Compass no longer has the result of the query. It will be run again.');
  }
}

export class Compass {
  constructor(private readonly service: Service) {}

  /** Runs a query to its end. */
  async run(sql: string, signal: AbortSignal): Promise<Finished & { columns?: string[] }> {
    const reply = await this.service.insist('/jobs/', {
      method: 'POST',
      headers: { 'content-type': 'text/plain' },
      body: sql,
      rate: rates.submit,
      expect: [400],
      signal,
    });
    if (!reply.ok) throw failure(await complaintIn(reply), sql);
    const { queryId } = await reply.json(submitted);
    const ending = await this.ending(queryId, signal).catch(async (error: unknown) => {
      await this.cancel(queryId);
      throw error;
    });
    if (ending.status === 'FINISHED') return { queryId, rowCount: ending.rowCount, columns: ending.columns };
    const details = async (): Promise<string> =>
      complaintIn(await this.result(queryId, 0, 1, 'application/json', signal));
    throw failure(textOf(ending) || (await details().catch(() => '')) || `The job is ${ending.status}.`, sql);
  }

  /** The rows from `offset`, each a line of JSON without its null values. */
  async *rows({ queryId, rowCount }: Finished, offset: number, signal: AbortSignal): AsyncGenerator<Buffer[]> {
    for (let next = offset, limit = FIRST_PAGE_ROWS; ;) {
      const reply = await this.result(queryId, next, limit, 'application/x-ndjson', signal);
      if (!reply.ok) {
        // The page may have been too large, whether or not the answer says so.
        const isTooLarge = COMPASS.pageTooLarge.test(await reply.text()) || reply.status === 413;
        if (limit === 1) throw isTooLarge ? rowTooLarge(next) : badReply(this.service.peer);
        limit = Math.ceil(limit / 4);
        continue;
      }
      const page = { rows: 0, bytes: 0 };
      for await (const block of blocksOf(reply.fleetingChunks(), 'The result of the query')) {
        const lines = [...linesOf(block)].filter((line) => !isBlank(line));
        page.rows += lines.length;
        page.bytes += block.length;
        if (lines.length > 0) yield lines;
      }
      next += page.rows;
      // A short page is not the end: it may have been cut at the limit in bytes.
      if (next === rowCount || (page.rows === 0 && rowCount === undefined)) return;
      if (page.rows === 0 || next > (rowCount ?? Infinity)) {
        throw new Transient(
          'ResultIncomplete',
          `Compass counts ${rowCount} rows in the result, and gave ${next}. The result is not taken for complete.`,
        );
      }
      limit = Math.min(Math.ceil((COMPASS.pageBytes / 2 / page.bytes) * page.rows), COMPASS.pageRows);
    }
  }

  /** For a job whose status lacks them: the column names, assumed to be the first line of the result as CSV. */
  async header(queryId: string, signal: AbortSignal): Promise<string[]> {
    const reply = await this.result(queryId, 0, 1, 'text/csv', signal);
    const text = await reply.text();
    if (!reply.ok || !/csv/i.test(String(reply.headers['content-type']))) return [];
    return parse(text, { bom: true, to: 1, relax_quotes: true })[0] ?? [];
  }

  check(signal: AbortSignal): Promise<void> {
    return this.service.confirm('/ping', { signal });
  }

  private async ending(queryId: string, signal: AbortSignal): Promise<z.output<typeof progress>> {
    for (const deadline = performance.now() + COMPASS.longestJobMs; performance.now() < deadline;) {
      const call = { query: { timeout: HOLD_SECONDS }, rate: rates.status, signal };
      const state = await (await this.service.insist(`${pathOf(queryId)}/status/`, call)).json(progress);
      if (/^(FINISHED|FAILED|CANCEL)/.test(state.status)) return state;
      await sleep(POLL_MS, undefined, { signal });
    }
    throw new Stalled('QueryFailed', 'The query has not ended after an hour. Make it read less.');
  }

  /** Best effort: a job that is left behind ends by itself. */
  private async cancel(queryId: string): Promise<void> {
    const signal = AbortSignal.timeout(CANCEL_MS);
    await this.service.confirm(`${pathOf(queryId)}/cancel/`, { method: 'PUT', signal }).catch(() => {});
  }

  private async result(
    queryId: string,
    offset: number,
    limit: number,
    accept: string,
    signal: AbortSignal,
  ): Promise<Reply> {
    const reply = await this.service.insist(`${pathOf(queryId)}/result/`, {
      query: { offset, limit },
      headers: { accept },
      rate: rates.result,
      expect: [400, 404, 410, 413, 406],
      signal,
    });
    if (reply.status !== 404 && reply.status !== 410) return reply;
    await reply.discard();
    throw new ResultExpired();
  }
}

const pathOf = (queryId: string): string => `/jobs/${encodeURIComponent(queryId)}`;

const rowTooLarge = (offset: number): Stalled =>
  new Stalled('RowTooLarge', `Row ${offset + 1} of the result does not fit a page of 10 MB. Select less of it.`);

const complaintIn = async (reply: Reply): Promise<string> => textOf(await reply.json(z.unknown()).catch(() => ''));

/** The field that holds a failure's text is not documented, so this tries every likely one. */
function textOf(body: unknown): string {
  if (typeof body === 'string') return body;
  if (Array.isArray(body)) return body.map(textOf).join(' ').trim();
  if (typeof body !== 'object' || body === null) return '';
  const { message, localizedMessage, errorMessage, error, errors, messages, text } = body as Record<string, unknown>;
  return textOf([message || localizedMessage, errorMessage, error, errors, messages, text]);
}

/** Hides quoted text that is not from the query, because Compass quotes the row's value when a cast fails. */
function failure(text: string, sql: string): Stalled {
  const query = sql.toLowerCase();
  const safe = text.replace(/(?<!\w)(['"])(.*?)\1(?!\w)/gs, (quoted, quote: string, inner: string) =>
    query.includes(inner.toLowerCase()) ? quoted : `${quote}…${quote}`,
  );
  return new Stalled('QueryFailed', `Compass: ${safe.replace(/\s+/g, ' ').slice(0, LONGEST_FAILURE)}`);
}
