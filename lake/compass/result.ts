import { createReadStream } from 'node:fs';
import { countNewlines, NEWLINE } from '../model/content.js';
import { membersOf } from '../model/json.js';

export const MAX_PAGE_BYTES = 10_000_000;

export interface Column {
  name: string;
  /** `plain` is for dates, times and booleans. */
  kind: 'number' | 'plain' | 'text';
}

interface Landmark {
  row: number;
  position: number;
}

/** The rows of a finished query: a file with a line of JSON for each. */
export class Result {
  private constructor(
    private readonly file: string,
    readonly columns: Column[],
    /** The object whose keys the rows carry beside their columns, if they do. */
    readonly traced: string | undefined,
    readonly rows: number,
    readonly bytes: number,
    /** Where some rows start, so that a page is found without reading those before it. */
    private readonly landmarks: Landmark[],
  ) {}

  static async of(file: string, columns: Column[], traced?: string): Promise<Result> {
    const landmarks: Landmark[] = [];
    let rows = 0;
    let bytes = 0;
    for await (const chunk of createReadStream(file, { highWaterMark: 1 << 20 }) as AsyncIterable<Buffer>) {
      const lines = countNewlines(chunk);
      rows += lines;
      if (lines > 0) landmarks.push({ row: rows, position: bytes + chunk.lastIndexOf(NEWLINE) + 1 });
      bytes += chunk.length;
    }
    return new Result(file, columns, traced, rows, bytes, landmarks);
  }

  /** The values of a row as text, in column order. */
  cellsOf(row: string): (string | null)[] {
    const members = membersOf(row);
    return this.columns.map(({ name }) => {
      const json = members.get(name) ?? null;
      return json?.startsWith('"') ? (JSON.parse(json) as string) : json;
    });
  }

  /** Ends with the row that takes it past 10 MB, if one does. */
  async page(offset: number, limit: number): Promise<{ rows: string[]; isTooLarge: boolean }> {
    const start = this.landmarks.findLast(({ row }) => row <= offset) ?? { row: 0, position: 0 };
    const rows: string[] = [];
    let { row } = start;
    let bytes = '['.length;
    let unfinished = '';
    const chunks = createReadStream(this.file, { start: start.position, encoding: 'utf8', highWaterMark: 1 << 18 });
    for await (const chunk of chunks as AsyncIterable<string>) {
      const lines = chunk.split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? '';
      for (const line of lines) {
        if (row++ < offset) continue;
        bytes += Buffer.byteLength(line) + 1;
        const isTooLarge = bytes > MAX_PAGE_BYTES;
        if (rows.push(line) === limit || isTooLarge) return { rows, isTooLarge };
      }
    }
    return { rows, isTooLarge: false };
  }
}
