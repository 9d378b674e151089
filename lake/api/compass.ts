import { stringify as toCsv } from 'csv-stringify/sync';
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { Job } from '../compass/jobs.js';
import { MAX_PAGE_BYTES, type Result } from '../compass/result.js';
import { Refusal, valid } from '../model/errors.js';
import type { Services } from './services.js';

const MAX_PAGE_ROWS = 100_000;

const whole = z.coerce.number().int().min(0);
const submission = z.object({ records: whole.default(0) });
const waiting = z.object({ timeout: whole.max(25).default(0) });
const paging = z.object({ offset: whole.default(0), limit: whole.max(MAX_PAGE_ROWS).default(0) });

interface OfJob {
  Params: { id: string };
}

export async function compassRoutes(app: FastifyInstance, { jobs, rates, streamed }: Services): Promise<void> {
  app.removeContentTypeParser('application/json');
  app.get('/ping', async () => 'OK');

  app.post<{ Body?: string }>('/jobs', { onRequest: rates.perMinute(100) }, async ({ body, query }, reply) => {
    if (!body?.trim()) throw new Refusal(400, 'Send the query as the body, with Content-Type: text/plain');
    streamed.reveal();
    return reply.code(202).send(statusOf(jobs.submit(body, { maxRows: valid(submission, query).records })));
  });

  app.get<OfJob>('/jobs/:id/status', { onRequest: rates.perMinute(1000) }, async ({ params, query }, reply) => {
    const job = jobs.get(params.id);
    await job.wait(valid(waiting, query).timeout * 1000);
    return reply.code(job.status === 'RUNNING' ? 202 : 201).send(statusOf(job));
  });

  app.get<OfJob>(
    '/jobs/:id/result',
    { onRequest: rates.perMinute(10_000) },
    async ({ params, query, headers }, reply) => {
      const { offset, limit } = valid(paging, query);
      const job = jobs.get(params.id);
      if (!job.result) return reply.code(job.status === 'RUNNING' ? 202 : 400).send(statusOf(job));
      const { rows, isTooLarge } = await job.result.page(offset, limit || MAX_PAGE_ROWS);
      if (isTooLarge) return reply.code(400).send(tooLarge(rows.length - 1));
      switch (/application\/json|application\/x-ndjson|text\/csv/.exec(headers.accept ?? '')?.[0]) {
        case 'text/csv':
          return reply.type('text/csv; charset=utf-8').send(csvOf(job.result, rows));
        case 'application/x-ndjson':
          return reply.type('application/x-ndjson').send(rows.map((row) => `${row}\n`).join(''));
        default:
          return reply.type('application/json').send(`[${rows.join(',')}]`);
      }
    },
  );

  app.put<OfJob>('/jobs/:id/cancel', { onRequest: rates.perMinute(1000) }, async ({ params }) => {
    const job = jobs.get(params.id);
    job.cancel();
    return statusOf(job);
  });
}

/** Clients take a short page for the last one, so none is cut. They know this answer by its code. */
function tooLarge(fitting: number): object {
  const fix = fitting > 0 ? `At this offset, set limit to ${fitting} or less` : 'Select fewer or shorter columns';
  const message = `The page is too large to process: it has over ${MAX_PAGE_BYTES / 1e6} MB. ${fix}`;
  return { messageCode: '760', message, localizedMessage: message };
}

function statusOf({ id, status, failure, result }: Job): object {
  return {
    queryId: id,
    status,
    location: `jobs/${id}/${status === 'FINISHED' ? 'result' : 'status'}`,
    ...(result && { rowCount: result.rows, columns: result.columns.map(({ name }) => ({ name })) }),
    ...(failure && { message: failure, messages: [{ code: '400', message: failure }] }),
  };
}

function csvOf(result: Result, rows: string[]): string {
  // An empty string is quoted, which tells it from a null.
  return toCsv([result.columns.map(({ name }) => name), ...rows.map((row) => result.cellsOf(row))], {
    quoted_match: /^$/,
  });
}
