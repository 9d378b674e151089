import { PositionLost, Transient } from '../../../model/errors.js';
import { logPurged } from './dump.js';
import { type Checkpoint, fileNumber, logReplaced, type Place } from './position.js';
import type { LogServer } from './server.js';

/** The command that asks for a file takes 32 bits. Only a huge transaction makes a file that long. */
const FURTHEST_OFFSET = 2 ** 32 - 1;

/** How a reader takes up the log. */
export interface Start extends Pick<Checkpoint, 'born' | 'gtids' | 'staged' | 'time'> {
  /** A place, or the GTIDs to leave out. */
  from: Place | string;
  /** The end of the log just now. */
  end: Place;
  /** The GTIDs are those of `end`, and hold only from there on. */
  hasLaterGtids?: boolean;
}

/** A file's name and offset serve on the server that has that file. Anywhere else, only GTIDs do. */
export async function startOf(log: LogServer, checkpoint: Checkpoint | undefined): Promise<Start> {
  const { file, offset } = await log.end();
  const end = { file, offset };
  if (!checkpoint) return { from: end, end, gtids: await log.gtidsUpTo(end), time: (await log.now()) / 1000 };

  const { gtids, time } = checkpoint;
  const isSameServer = checkpoint.server === log.id;
  if (isSameServer) {
    const files = await log.files();
    const kept = files.find((each) => each.file === checkpoint.file);
    const isPurged = !kept && fileNumber(checkpoint.file) < fileNumber(files[0]!.file);
    if (!isPurged && (!kept || kept.offset < checkpoint.offset)) throw logReplaced();
    if (kept && checkpoint.offset <= FURTHEST_OFFSET) {
      const later = gtids === undefined && { gtids: await log.gtidsUpTo(end), hasLaterGtids: true };
      return { ...checkpoint, from: { file: checkpoint.file, offset: checkpoint.offset }, end, ...later };
    }
    if (gtids === undefined || !log.hasGtids) throw logPurged();
    // Our transactions went with their file. If the log still has them, others were given their GTIDs.
    if (isPurged && !(await log.hasPurged(gtids, files[0]!.file))) throw logReplaced();
  } else if (!gtids || !log.hasGtids) {
    throw new PositionLost(
      'ServerChanged',
      'This is another server than the flow has read, and no GTIDs tell where to go on.',
    );
  }
  if (await log.has(gtids)) return { from: gtids, end, gtids, time };
  if (isSameServer) throw logReplaced();
  if (await log.isReplica())
    throw new Transient('ReplicaBehind', 'This replica has yet to apply transactions that the flow has read.');
  throw new PositionLost(
    'ServerChanged',
    'This is another server than the flow has read, and it lacks some of the transactions that were published.',
  );
}
