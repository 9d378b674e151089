import type { Column, Json } from '../../../model/schema.js';
import { ChunksVoid, type LoadStep, type SourceTable } from '../../../model/source.js';
import { type Finished, ResultExpired } from '../client/compass.js';
import type { Input, Pass, Setting } from './input.js';
import { type Result, resultOf, resultTable, rowsOf } from './result.js';
import { expand } from './variables.js';

/** The key for a result without one. Each row then replaces the row at the same position in the last result. */
const ROW_NUMBER: Column = { name: 'dlRowNumber', type: 'integer' };
/** A result is reused for this long, because the engine catches up several times around one load. */
const FRESH_MS = 10_000;

type Chunk = Finished & { offset: number };

/** `query` with `mode: Replace`: each result is a reload, after which the engine deletes the rows that it lacks. */
export class Replace implements Input {
  readonly name: string;
  private latest?: Result & { until: number };
  /** The digest of the result that this reader last gave to a load. */
  private loaded?: string;
  private asked = false;

  constructor(private readonly setting: Setting) {
    this.name = setting.object.name;
  }

  async survey({ signal }: Pass, last: SourceTable | undefined): Promise<SourceTable> {
    const { object, spec, tenant } = this.setting;
    if (!this.latest || performance.now() > this.latest.until) {
      const sql = expand(object.query!, spec.variables);
      const result = await resultOf(tenant.compass(), sql, last?.columns ?? [], signal);
      this.latest = { ...result, until: performance.now() + FRESH_MS };
    }
    const { columns } = this.latest;
    return object.key?.length
      ? resultTable(this.setting, columns, object.key)
      : resultTable(this.setting, [ROW_NUMBER, ...columns], [ROW_NUMBER.name]);
  }

  async read(pass: Pass, table: SourceTable): Promise<void> {
    if (this.latest!.digest === this.loaded) return;
    // The first request replaces a load that an earlier run left unfinished. Later ones let a running load finish.
    const routine = this.asked;
    this.asked = true;
    const message = 'The query has a new result.';
    await pass.stage(table, { reloads: [{ table: this.name, reason: 'NewResult', message, gap: false, routine }] });
  }

  split(): Chunk[] {
    if (!this.latest) throw new ResultExpired();
    this.loaded = this.latest.digest;
    return [{ ...this.latest.job, offset: 0 }];
  }
}

export async function* readChunk(
  setting: Setting,
  table: SourceTable,
  chunk: Json,
  signal: AbortSignal,
): AsyncGenerator<LoadStep> {
  const job = chunk as Chunk;
  let { offset } = job;
  try {
    for await (const found of setting.tenant.compass().rows(job, offset, signal)) {
      const lines = setting.object.key?.length ? found : found.map((line, index) => numbered(line, offset + index + 1));
      offset += lines.length;
      yield { rows: rowsOf(setting, table, lines), rest: { ...job, offset } };
    }
  } catch (error) {
    throw error instanceof ResultExpired ? new ChunksVoid() : error;
  }
}

function numbered(line: Buffer, number: number): Buffer {
  const members = line.toString().trim().slice(1, -1).trim();
  return Buffer.from(`{${members}${members && ','}"${ROW_NUMBER.name}":${number}}\n`);
}
