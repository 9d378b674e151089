import { LogDamaged } from '../../../formats/mysql/images.js';
import { bodyOf, Event, secondsOf, typeOf } from './events.js';

/** One transaction. Its `source` is `uuid` or `uuid:tag` in MySQL, and `domain-server` in MariaDB. */
export interface Gtid {
  source: string;
  number: bigint;
}

/** The transactions that have been read, in the form that the server prints. */
export interface GtidSet {
  add(gtid: Gtid): void;
  /** Whether a server with this set has all of ours. */
  isWithin(server: string): boolean;
  toString(): string;
}

export const gtidSetOf = (isMaria: boolean, text: string): GtidSet =>
  isMaria ? new MariaGtids(text) : new MysqlGtids(text);

const itemsOf = (list: string): string[] => list.match(/[^,\s]+/g) ?? [];

/** The last transaction of each domain. */
class MariaGtids implements GtidSet {
  private readonly last = new Map<number, Gtid>();

  constructor(text: string) {
    for (const gtid of MariaGtids.parse(text)) this.add(gtid);
  }

  private static parse(text: string): Gtid[] {
    return itemsOf(text).map((item) => ({ source: item.replace(/-\d+$/, ''), number: BigInt(item.split('-')[2]!) }));
  }

  add(gtid: Gtid): void {
    this.last.set(Number.parseInt(gtid.source), gtid);
  }

  /** `server` has the last transaction of each server in each domain. */
  isWithin(server: string): boolean {
    const theirs = MariaGtids.parse(server);
    return [...this.last.values()].every((ours) =>
      theirs.some(({ source, number }) => source === ours.source && number >= ours.number),
    );
  }

  toString(): string {
    return [...this.last.values()].map(({ source, number }) => `${source}-${number}`).join();
  }
}

type Range = [first: bigint, last: bigint];

export class MysqlGtids implements GtidSet {
  /** Sorted, and no two of a source touch. */
  private readonly ranges = new Map<string, Range[]>();

  constructor(text: string) {
    for (const [uuid, ...parts] of itemsOf(text).map((item) => item.split(':'))) {
      let source = uuid!;
      for (const part of parts) {
        const [first, last = first] = part.split('-');
        if (/^\d/.test(part)) this.addRange(source, [BigInt(first!), BigInt(last!)]);
        else source = `${uuid}:${part}`;
      }
    }
  }

  add({ source, number }: Gtid): void {
    const newest = this.ranges.get(source)?.at(-1);
    if (newest?.[1] === number - 1n) newest[1] = number;
    else this.addRange(source, [number, number]);
  }

  isWithin(server: string): boolean {
    const theirs = new MysqlGtids(server).ranges;
    return [...this.ranges].every(([source, ranges]) =>
      ranges.every(([first, last]) => theirs.get(source)?.some((range) => range[0] <= first && last <= range[1])),
    );
  }

  toString(): string {
    const textOf = ([first, last]: Range): string => (first === last ? `${first}` : `${first}-${last}`);
    return [...this.ranges].map(([source, ranges]) => [source, ...ranges.map(textOf)].join(':')).join();
  }

  /** As the command that asks for the log takes it. Servers before 8.3 know no tags, nor the form that has them. */
  encode(): Buffer {
    const hasTags = [...this.ranges.keys()].some((source) => source.includes(':'));
    const count = BigInt(this.ranges.size);
    const sources = [...this.ranges].sort(([a], [b]) => (a < b ? -1 : 1));
    const parts = sources.flatMap(([source, ranges]) => {
      const [uuid, tag = ''] = source.split(':');
      return [
        Buffer.from(uuid!.replaceAll('-', ''), 'hex'),
        ...(hasTags ? [Buffer.of(tag.length << 1), Buffer.from(tag)] : []),
        ...[BigInt(ranges.length), ...ranges.flatMap(([first, last]) => [first, last + 1n])].map(uint64),
      ];
    });
    return Buffer.concat([uint64(hasTags ? (1n << 56n) | (count << 8n) | 1n : count), ...parts]);
  }

  private addRange(source: string, added: Range): void {
    const merged: Range[] = [];
    for (const range of [...(this.ranges.get(source) ?? []), added].sort((a, b) => Number(a[0] - b[0]))) {
      const previous = merged.at(-1);
      if (!previous || range[0] > previous[1] + 1n) merged.push(range);
      else if (range[1] > previous[1]) previous[1] = range[1];
    }
    this.ranges.set(source, merged);
  }
}

function uint64(value: bigint): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(value);
  return bytes;
}

/** What the event that begins a transaction tells. */
export interface Beginning {
  /** Undefined where MySQL runs without GTIDs. */
  gtid?: Gtid;
  /** The time of the commit, in epoch microseconds. */
  micros: number;
  /** More follows than one statement. MySQL says so with a BEGIN instead. */
  isOpen?: boolean;
  isXa?: boolean;
}

const Maria = { Standalone: 1, PreparedXa: 64 };
const Tagged = { Uuid: 1n, Number: 2n, Tag: 3n, CommitTime: 6n };

const uuidOf = (bytes: Buffer): string => bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');

export function beginningOf(event: Buffer): Beginning {
  const body = bodyOf(event);
  const micros = secondsOf(event) * 1e6;
  if (typeOf(event) === Event.TaggedGtid) return taggedBeginningOf(event);
  if (typeOf(event) === Event.MariaGtid) {
    const number = body.bigint();
    const source = `${body.number(4)}-${event.readUInt32LE(5)}`;
    const flags = body.number(1);
    return {
      gtid: { source, number },
      micros,
      isOpen: !(flags & Maria.Standalone),
      isXa: (flags & Maria.PreparedXa) > 0,
    };
  }
  body.skip(1);
  const gtid = { source: uuidOf(body.take(16)), number: body.bigint() };
  body.skip(17);
  // The highest bit says whether a second time follows.
  const committed = body.isAtEnd ? micros : body.number(6) + (body.number(1) & 0x7f) * 2 ** 48;
  return {
    gtid: typeOf(event) === Event.Gtid ? gtid : undefined,
    micros: Math.min(committed, Number.MAX_SAFE_INTEGER),
  };
}

/** After three numbers of preamble, each field follows its own number. */
function taggedBeginningOf(event: Buffer): Beginning {
  const body = bodyOf(event);
  for (let preamble = 0; preamble < 3; preamble++) body.serialized();
  let [uuid, tag, number] = ['', '', 0n];
  for (let field = body.serialized(); field < Tagged.CommitTime; field = body.serialized()) {
    if (field === Tagged.Uuid) uuid = uuidOf(Buffer.from(Array.from({ length: 16 }, () => Number(body.serialized()))));
    else if (field === Tagged.Number) number = body.serialized() >> 1n;
    else if (field === Tagged.Tag) tag = body.text(Number(body.serialized()));
    else body.serialized();
  }
  if (!uuid || !/^([a-z_]\w{0,31})?$/.test(tag)) throw new LogDamaged('has a GTID that cannot be read');
  const micros = Math.min(Number(body.serialized()), Number.MAX_SAFE_INTEGER);
  return { gtid: { source: tag ? `${uuid}:${tag}` : uuid, number }, micros };
}
