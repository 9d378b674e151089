import { randomInt } from 'node:crypto';
import { PositionLost, type SluiceError } from '../../../model/errors.js';
import type { MysqlSession } from '../connection/index.js';
import type { Server } from '../tables/server.js';
import { MysqlGtids } from './gtids.js';
import type { Place } from './position.js';
import { lacksReplication } from './preflight.js';
import { type Packet, streamEnded, Wire } from './wire.js';

const Command = { Dump: 0x12, DumpGtid: 0x1e };
const THROUGH_GTID = 4;
const Reply = { Event: 0, Error: 0xff };
const Errno = { AccessDenied: 1045, PrivilegeMissing: 1227, CannotSendLog: 1236 };
const HEARTBEAT_NS = 1_000_000_000;

/** MySQL 8.4 reads the newer names, and MariaDB the older. Capability 4 asks MariaDB for its own GTID events. */
const REPLICA = `SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', @mariadb_slave_capability = 4,
  @master_heartbeat_period = ${HEARTBEAT_NS}, @source_heartbeat_period = ${HEARTBEAT_NS}`;

/** Asks for the log from a place, or from after a set of GTIDs. The session serves for nothing else afterwards. */
export async function dump(session: MysqlSession, { isMaria }: Server, from: Place | string): Promise<Wire> {
  await session.query(REPLICA);
  const byGtids = typeof from === 'string';
  if (byGtids && isMaria) await session.query('SET @slave_connect_state = ?', [from]);
  const { file, offset } = byGtids ? { file: '', offset: 4 } : from;
  // The server ends the stream of any replica that has the same id. Real ones seldom have such high ids.
  const id = uint(randomInt(2 ** 31, 2 ** 32), 4);
  if (!byGtids || isMaria) {
    return new Wire(
      session.detach(),
      Buffer.concat([uint(Command.Dump, 1), uint(offset, 4), uint(0, 2), id, Buffer.from(file)]),
    );
  }
  const gtids = new MysqlGtids(from).encode();
  const place = [uint(0, 4), uint(offset, 4), uint(0, 4)];
  const command = [uint(Command.DumpGtid, 1), uint(THROUGH_GTID, 2), id, ...place, uint(gtids.length, 4), gtids];
  return new Wire(session.detach(), Buffer.concat(command));
}

function uint(value: number, size: number): Buffer {
  const bytes = Buffer.alloc(size);
  bytes.writeUIntLE(value, 0, size);
  return bytes;
}

/** The event in a packet of the stream. Throws for a packet that ends the stream. */
export function eventIn({ bytes }: Packet, server: Server): Buffer {
  if (bytes[0] === Reply.Event) return bytes.subarray(1);
  throw bytes[0] === Reply.Error && bytes.length > 2
    ? errorOf(bytes.readUInt16LE(1), bytes.toString('latin1', 9), server)
    : streamEnded();
}

export function logPurged(): PositionLost {
  return new PositionLost('LogPurged', 'The server has removed a part of its binary log that the flow had not read.');
}

function errorOf(errno: number, message: string, server: Server): SluiceError {
  if (errno === Errno.AccessDenied || errno === Errno.PrivilegeMissing) return lacksReplication(server);
  // The same number serves for a failed write to the socket, and for a second replica with our id.
  if (errno !== Errno.CannotSendLog || /my_net_write|net_flush|same server_|Unknown error/i.test(message)) {
    return streamEnded(` (error ${errno})`);
  }
  if (/purged|Could not find (GTID state|first log)/.test(message)) return logPurged();
  // Such a message names files and GTIDs, never a row.
  return new PositionLost(
    'LogUnreadable',
    `The server cannot send its binary log from the flow's position: ${message.replace(/\.?\s*$/, '.')}`,
  );
}
