import { editLines } from '../records/properties.js';
import type { Format } from './format.js';

export const ndjson: Format = {
  extension: '.ndjson',
  gzipped: true,

  async encode({ payload }, { compressed }) {
    if (compressed) return { files: [payload.gzip()] };
    const parts = [];
    for await (const lines of payload.ndjson()) parts.push(lines);
    return { files: [parts] };
  },

  async *decode(file) {
    let unfinished: Buffer[] = [];
    for await (const chunk of file) {
      const end = chunk.lastIndexOf(0x0a) + 1;
      if (end > 0) {
        // Only the line that spans chunks is copied.
        const start = unfinished.length > 0 ? chunk.indexOf(0x0a) + 1 : 0;
        if (start > 0) yield Buffer.concat([...unfinished, chunk.subarray(0, start)]);
        if (start < end) yield chunk.subarray(start, end);
        unfinished = [];
      }
      if (end < chunk.length) unfinished.push(chunk.subarray(end));
    }
    if (unfinished.length > 0) yield Buffer.concat([...unfinished, Buffer.from('\n')]);
  },

  async *rewrite(file, schema, edit) {
    for await (const lines of this.decode(file, schema)) yield editLines(lines, edit).lines;
  },
};
