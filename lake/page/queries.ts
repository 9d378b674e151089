import { finished, Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { z } from 'zod';
import type { Services } from '../api/services.js';
import type { Job } from '../compass/jobs.js';
import type { Result } from '../compass/result.js';
import { KEY } from '../compass/views.js';
import { Refusal, valid } from '../model/errors.js';
import { membersOf } from '../model/json.js';
import { spreadsheetCsv } from './csv.js';
import { historyOf, historyQuery } from './history.js';
import type { Answer, Key, Row } from './protocol.js';

const PAGE_ROWS = 200;

const asked = z.object({ sql: z.string() });
const followed = z.object({ object: z.string(), key: z.array(z.string().nullable()) });
const paging = z.object({ offset: z.coerce.number().int().min(0) });

interface OfResult {
  Params: { id: string };
}

/** Queries and keys come in bodies, because they may be long and may hold a row's values. */
export async function queryRoutes(app: FastifyInstance, { catalog, jobs }: Services): Promise<void> {
  function kept(id: string): Result {
    const result = jobs.find(id)?.result;
    if (!result) throw new Refusal(404, 'The lake no longer has this result. Run the query again.');
    return result;
  }

  app.post('/results', async ({ body }, reply): Promise<Answer> => {
    const job = jobs.submit(valid(asked, body).sql, { tracing: true });
    const result = await resultOf(job, reply);
    const { columns, traced, rows: total } = result;
    return { id: job.id, columns, traced, total, rows: await rowsOf(result, 0) };
  });

  app.get<OfResult>('/results/:id', async ({ params, query }) => rowsOf(kept(params.id), valid(paging, query).offset));

  app.get<OfResult>('/results/:id/csv', async ({ params }, reply) => {
    const csv = Readable.from(spreadsheetCsv(kept(params.id)), { objectMode: false });
    return reply.type('text/csv; charset=utf-8').send(csv);
  });

  app.post('/history', async ({ body }, reply) => {
    const { object, key } = valid(followed, body);
    const definition = catalog.get(object);
    if (!definition) throw new Refusal(404, `${object} is no longer in the Data Catalog.`);
    const job = jobs.submit(historyQuery(definition, key));
    try {
      return await historyOf(await resultOf(job, reply), definition);
    } finally {
      await jobs.forget(job);
    }
  });
}

async function resultOf(job: Job, reply: FastifyReply): Promise<Result> {
  // The response closes early when the visitor stops the query or leaves.
  finished(reply.raw, () => job.cancel());
  await job.ended;
  if (!job.result) throw new Refusal(400, job.failure ?? 'The query was cancelled.');
  return job.result;
}

async function rowsOf(result: Result, offset: number): Promise<Row[]> {
  const { rows } = await result.page(offset, PAGE_ROWS);
  return rows.map((row) => {
    const key = result.traced && membersOf(row).get(KEY);
    return { cells: result.cellsOf(row), key: key ? (JSON.parse(key) as Key) : undefined };
  });
}
