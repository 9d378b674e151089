import { LRUCache } from 'lru-cache';
import { inWorkspace } from '../formats/workspace/workspace.js';
import type { Rows } from '../model/source.js';
import { decode, textOfRows } from './decoding.js';
import type { Job, JobResult, Shaped } from './job.js';
import { planFor } from './plan.js';
import { Records } from './records.js';
import { type Template, templateOf } from './template.js';
import { OUTPUT_BYTES } from './usual-properties.js';

const MAX_TEMPLATES = 2048;

const templates = new LRUCache<string, Template>({ max: MAX_TEMPLATES });

async function cachedTemplate(plan: Shaped, format: Rows['format']): Promise<Template> {
  const id = `${format} ${plan.id}`;
  const template = templates.get(id) ?? (await templateOf(plan, format));
  templates.set(id, template);
  return template;
}

/** Decodes, transforms, encodes and compresses the rows of a job. */
export async function transform(job: Job): Promise<JobResult> {
  const { rows } = job;
  const plan = planFor(rows, job.plan);
  const template = await cachedTemplate(plan, rows.format);

  const needs = { text: textOfRows(rows), columns: plan.table.columns.length, room: OUTPUT_BYTES };
  const result = inWorkspace(needs, (space) => {
    const records = new Records(job, template, space);
    const committedAt = decode(rows, space, plan.table, records);
    return { ...records.finish(), committedAt };
  });

  const added = template.layout.columns.filter(({ cell }) => cell >= job.plan.table.columns.length);
  return { ...result, addedColumns: added.length > 0 ? added.map(({ column }) => column) : undefined };
}
