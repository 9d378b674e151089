import pLimit, { type LimitFunction } from 'p-limit';
import { textOf } from '../formats/decode/json-scan.js';
import { pieceOf } from '../formats/deflate/piece.js';
import { propertiesOf } from '../formats/records/properties.js';
import type { Destination, Message, Receipt } from '../model/destination.js';
import { digest } from '../model/digest.js';
import { linesOf, Payload } from '../model/payload.js';
import { backoff, sleep } from '../model/waiting.js';
import type { Db } from '../store/rows.js';
import { endTurn, pruneWritten, raiseWritten, takeTurn } from '../store/written.js';

interface Sender {
  flow: string;
  member: string;
  write: <T>(work: (tx: Db) => Promise<T>) => Promise<T>;
}

/**
 * Keeps an older record from ever following a newer one of its key. The order of messages cannot do that: a load races
 * with changes, and a message in Error may be reset a week later. So the store notes each key's variation before the
 * record is sent, and the messages of one object take turns, also among pods.
 */
export function inKeyOrder(destination: Destination, { flow, member, write }: Sender): Destination {
  const queues = new Map<string, LimitFunction>();

  async function sendNewest(message: Message, signal: AbortSignal): Promise<Receipt | void> {
    const place = { flow, object: message.schema.object };
    const newest = await newestOf(message, destination.address);
    const variations = new Map([...newest].map(([key, { variation }]) => [key, variation]));
    const begin = async (tx: Db): Promise<Set<string> | false> =>
      (await takeTurn(tx, place, member)) && raiseWritten(tx, place, variations);
    signal.throwIfAborted();
    let outranked = await write(begin);
    for (let tries = 1; !outranked; outranked = await write(begin)) await sleep(backoff(tries++, 1000, 50), signal);
    try {
      for (const key of outranked) newest.delete(key);
      if (newest.size === 0) return;
      const lines = Buffer.concat([...newest.values()].map(({ line }) => line));
      return await destination.send!({ ...message, payload: new Payload([pieceOf(lines, newest.size)]) }, signal);
    } finally {
      await write((tx) => endTurn(tx, place, member));
    }
  }

  return {
    ...destination,
    send(message, signal) {
      const { object, key } = message.schema;
      if (key.length === 0) return destination.send!(message, signal);
      if (!queues.has(object)) queues.set(object, pLimit(1));
      return queues.get(object)!(() => sendNewest(message, signal));
    },
    maintain: ({ object }, { below }) => write((tx) => pruneWritten(tx, { flow, object }, below)),
  };
}

/** The newest record of each key, by a digest of the key. */
async function newestOf(
  { schema, payload }: Message,
  address: string[],
): Promise<Map<string, { variation: bigint; line: Buffer }>> {
  const newest = new Map<string, { variation: bigint; line: Buffer }>();
  for await (const ndjson of payload.ndjson()) {
    for (const line of linesOf(ndjson)) {
      const record = propertiesOf(line);
      const key = digest(address, ...schema.key.map((name) => textOf(record.get(name) ?? '')));
      const variation = BigInt(textOf(record.get(schema.recordFields.variation)!));
      if (variation >= (newest.get(key)?.variation ?? variation)) newest.set(key, { variation, line });
    }
  }
  return newest;
}
