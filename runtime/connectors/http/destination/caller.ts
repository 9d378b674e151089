import type { HttpDestination } from '../../../../crds/index.js';
import { type HttpClient, inLowerCase } from '../../../kit/http/client.js';
import type { Request } from '../../../kit/http/network.js';
import { signatureOf } from '../../../kit/http/signature.js';
import { urlOf } from '../../../kit/http/urls.js';
import { Rejected } from '../../../model/errors.js';

/** The statuses that blame what was sent. */
const REFUSING = [400, 413, 422];
const COMPLAINT_BYTES = 64_000;
const SHOWN_CHARACTERS = 2000;

export interface Write extends Required<Pick<Request, 'method' | 'signal'>> {
  path: string | undefined;
  body?: string | Buffer;
  /** The same for each attempt at the same write. */
  idempotencyKey: string;
  /** Further statuses that blame what was sent. */
  refusing?: number[];
  /** Statuses that mean that there is no such row. */
  absent?: number[];
}

export class Caller {
  constructor(
    private readonly client: HttpClient,
    private readonly spec: HttpDestination,
    private readonly signingKey: string | undefined,
  ) {}

  /** False if the answer was one of `absent`. */
  async call({ method, path, body, idempotencyKey, refusing = [], absent = [], signal }: Write): Promise<boolean> {
    const { client, spec, signingKey } = this;
    const headers = {
      ...(body !== undefined && { 'content-type': 'application/json' }),
      ...inLowerCase(spec.headers),
      'idempotency-key': idempotencyKey,
      ...(signingKey !== undefined && signatureOf(signingKey, body ?? '')),
    };
    const expect = [...REFUSING, ...refusing, ...absent];
    const reply = await client.follow(urlOf(client, path), { method, headers, body, expect, signal });
    if (reply.ok) return reply.accept().then(() => true);
    // It may quote the row, so it goes only into the detail.
    const complaint = (await reply.bytes(COMPLAINT_BYTES))?.toString().slice(0, SHOWN_CHARACTERS);
    if (absent.includes(reply.status)) return false;
    const answer = `${client.peer} answered ${reply.status} to a ${method}.`;
    if (reply.status === 413)
      throw new Rejected('MessageTooLarge', `${answer} The request is too large for it.`, complaint);
    const fix =
      reply.status === 404 ? 'Check the path. If new rows need another call, set create.' : 'It refuses the content.';
    throw new Rejected('ContentRefused', `${answer} ${fix}`, complaint);
  }
}

/** Escapes all but letters, digits and `-._~`, so that the text stays one part of a path or a query. */
export function escaped(text: string): string {
  // A URL drops such a segment, or the one before it too, however it is escaped.
  if (/^\.{0,2}$/.test(text) || !text.isWellFormed())
    throw new Rejected('UnfitKey', 'A path cannot hold a name or key that is empty, ".", ".." or not valid text.');
  return encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);
}
