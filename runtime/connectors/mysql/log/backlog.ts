import type { ConnectionSpec } from '../../../../crds/index.js';
import type { Resolver } from '../../../model/context.js';
import type { Footprints, UnreadLog } from '../../../model/footprint.js';
import { sizeText } from '../../../model/size.js';
import { mysqlTarget } from '../connection/index.js';
import { type Checkpoint, isBefore } from './position.js';
import type { LogServer } from './server.js';
import { withLog } from './session.js';

const HOUR = 3600;

/** A flow leaves nothing in the server, which keeps its log for as long as it would without the flow. */
export function openLogBacklog(spec: ConnectionSpec, resolver: Resolver): Footprints {
  return {
    list: async () => [],
    drop: async () => [],
    tableBytes: async () => 0,
    unread: (checkpoint, signal) =>
      withLog(mysqlTarget(spec, resolver), signal, (log) => unreadOf(log, checkpoint as Checkpoint)),
    close: async () => {},
  };
}

async function unreadOf(log: LogServer, checkpoint: Checkpoint): Promise<UnreadLog | undefined> {
  if (checkpoint.server !== log.id) return undefined;
  const files = await log.files();
  if (!files.some(({ file }) => file === checkpoint.file)) return undefined;
  const bytes = files
    .filter((end) => isBefore(checkpoint, end))
    .reduce((sum, { file, offset }) => sum + offset - (file === checkpoint.file ? checkpoint.offset : 0), 0);
  const age = (await log.now()) / 1000 - checkpoint.time;
  return { bytes, warning: bytes > 0 ? retentionWarning(log.server.variables, bytes, age) : undefined };
}

/** Warns once half of what the server keeps is used up, by age or by size. */
function retentionWarning(variables: Map<string, string>, bytes: number, age: number): string | undefined {
  const number = (name: string): number => Number(variables.get(name) ?? 0);
  const advice = (name: string): string =>
    `Let the flow catch up, or raise ${name}. Otherwise its tables must be reloaded.`;
  const seconds = number('binlog_expire_logs_seconds') || number('expire_logs_days') * 24 * HOUR;
  if (seconds > 0 && age > seconds / 2 && variables.get('binlog_expire_logs_auto_purge') !== 'OFF') {
    const kept = seconds < 2 * HOUR ? `${seconds} s` : `${Math.round(seconds / HOUR)} hours`;
    return `The server keeps its binary log for ${kept}, and the flow is more than half of that behind. ${advice('binlog_expire_logs_seconds')}`;
  }
  const room = number('max_binlog_total_size');
  if (room === 0 || bytes <= room / 2) return undefined;
  return `The server keeps ${sizeText(room)} of its binary log, and the flow is more than half of that behind. ${advice('max_binlog_total_size')}`;
}
