import type { HttpDestination } from '../../../../crds/index.js';
import { CLOSE_BRACKET, COMMA } from '../../../formats/ascii.js';
import type { Message } from '../../../model/destination.js';
import { slices } from '../../../model/lists.js';
import { linesOf } from '../../../model/payload.js';
import { type Caller, escaped } from './caller.js';

/** Posts a message as one array of its records, or as several of `maxRecords`. */
export async function postArrays(
  caller: Caller,
  { path, maxRecords }: HttpDestination,
  { id, schema, payload }: Message,
  signal: AbortSignal,
): Promise<void> {
  const lines: Buffer[] = [];
  for await (const ndjson of payload.ndjson()) for (const line of linesOf(ndjson)) lines.push(line);
  for (const line of lines) line[line.length - 1] = COMMA;
  const arrays = [...slices(lines, maxRecords ?? lines.length)];
  for (const [place, records] of arrays.entries()) {
    const body = Buffer.concat([Buffer.from('['), ...records]);
    body[body.length - 1] = CLOSE_BRACKET;
    await caller.call({
      method: 'POST',
      path: path?.replaceAll('{object}', () => escaped(schema.object)),
      body,
      idempotencyKey: arrays.length === 1 ? id : `${id}-${maxRecords}-${place + 1}`,
      signal,
    });
  }
}
