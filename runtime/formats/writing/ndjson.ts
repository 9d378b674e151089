import { editLines } from '../records/properties.js';
import type { Format } from './format.js';

export const ndjson: Format = {
  extension: '.ndjson',
  gzipped: true,
  copiesChunks: true,

  async encode({ payload }, { compressed }) {
    if (compressed) return { files: [payload.gzip()] };
    const parts = [];
    for await (const lines of payload.ndjson()) parts.push(lines);
    return { files: [parts] };
  },

  async *decode(file) {
    const unfinished: Buffer[] = [];
    for await (const chunk of file) {
      const end = chunk.lastIndexOf(0x0a) + 1;
      if (end > 0) yield Buffer.concat([...unfinished.splice(0), chunk.subarray(0, end)]);
      if (end < chunk.length) unfinished.push(Buffer.from(chunk.subarray(end)));
    }
    if (unfinished.length > 0) yield Buffer.concat([...unfinished, Buffer.from('\n')]);
  },

  async *rewrite(file, schema, edit) {
    for await (const lines of this.decode(file, schema)) yield editLines(lines, edit).lines;
  },
};
