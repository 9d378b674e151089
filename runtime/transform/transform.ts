import { LRUCache } from 'lru-cache';
import { decodeCopy } from '../formats/decode/copy.js';
import { decodeJson } from '../formats/decode/json.js';
import { decodePacked } from '../formats/decode/packed.js';
import { decodePgOutput } from '../formats/decode/pgoutput.js';
import { decodeValues } from '../formats/decode/values.js';
import { Output } from '../formats/encode/output.js';
import { decodeBinlog } from '../formats/mysql/binlog.js';
import { decodeResult } from '../formats/mysql/result.js';
import { bufferOf, PIECE_BYTES } from '../model/payload.js';
import type { Rows } from '../model/source.js';
import type { Job, JobResult, TablePlan } from './job.js';
import { planFor } from './plan.js';
import { Records } from './records.js';
import { type Template, templateOf } from './template.js';

const MAX_TEMPLATES = 2048;
const OUTPUT_BYTES = 2 * PIECE_BYTES;

const templates = new LRUCache<string, Template>({ max: MAX_TEMPLATES });
let output = new Output(OUTPUT_BYTES);

async function cachedTemplate(plan: TablePlan, format: Rows['format']): Promise<Template> {
  const id = `${format} ${plan.id}`;
  const template = templates.get(id) ?? (await templateOf(plan, format));
  templates.set(id, template);
  return template;
}

/** Decodes, transforms, encodes and compresses the rows of a job. It may overwrite their bytes. */
export async function transform(job: Job): Promise<JobResult> {
  const { rows } = job;
  const plan = planFor(rows, job.plan);
  const template = await cachedTemplate(plan, rows.format);

  // From here on nothing waits, so jobs can share the output.
  const records = new Records(job, template, output);
  let committedAt: number | undefined;
  if (rows.format === 'copy') decodeCopy(bufferOf(rows.bytes), plan.table, records);
  else if (rows.format === 'pgoutput') committedAt = decodePgOutput(bufferOf(rows.bytes), plan.table, records);
  else if (rows.format === 'binlog') committedAt = decodeBinlog(bufferOf(rows.bytes), rows, plan.table, records);
  else if (rows.format === 'mysql') decodeResult(bufferOf(rows.bytes), rows, plan.table, records);
  else if (rows.format === 'values') decodeValues(rows, plan.table, records);
  else if (rows.format === 'packed') decodePacked(rows, plan.table, records);
  else decodeJson(bufferOf(rows.bytes), rows, plan.table, records);
  const result = records.finish();
  if (output.bytes.length > OUTPUT_BYTES) output = new Output(OUTPUT_BYTES);

  const added = template.layout.columns.filter(({ cell }) => cell >= job.plan.table.columns.length);
  return { ...result, committedAt, addedColumns: added.length > 0 ? added.map(({ column }) => column) : undefined };
}
