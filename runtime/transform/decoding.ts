import type { RowSink } from '../formats/decode/cells.js';
import { decodeCopy } from '../formats/decode/copy.js';
import { decodeJson, jsonTextOf } from '../formats/decode/json.js';
import { decodePacked } from '../formats/decode/packed.js';
import { decodePgOutput } from '../formats/decode/pgoutput.js';
import { decodeValues } from '../formats/decode/values.js';
import { decodeBinlog } from '../formats/mysql/binlog.js';
import { decodeResult } from '../formats/mysql/result.js';
import type { Workspace } from '../formats/workspace/workspace.js';
import { bufferOf } from '../model/payload.js';
import type { SourceTable } from '../model/source.js';
import type { Job } from './job.js';

/** The text that the rows' cells are parts of. The other formats make one for each row. */
export function textOfRows(rows: Job['rows']): Uint8Array[] {
  if (rows.format === 'copy' || rows.format === 'pgoutput') return [rows.bytes];
  if (rows.format === 'json') return jsonTextOf(rows);
  return rows.format === 'packed' ? [Buffer.from(rows.text)] : [];
}

/** Hands the rows to a sink, from a workspace that holds their text. Returns the first commit time, where rows tell it. */
export function decode(rows: Job['rows'], space: Workspace, table: SourceTable, sink: RowSink): number | undefined {
  if (rows.format === 'pgoutput') return decodePgOutput(space, table, sink);
  if (rows.format === 'binlog') return decodeBinlog(bufferOf(rows.bytes), rows, table, sink);
  if (rows.format === 'copy') decodeCopy(space, table, sink);
  else if (rows.format === 'mysql') decodeResult(bufferOf(rows.bytes), rows, table, sink);
  else if (rows.format === 'values') decodeValues(rows, table, sink);
  else if (rows.format === 'packed') decodePacked(rows, space, table, sink);
  else decodeJson(space, rows, table, sink);
  return undefined;
}
