import { parse } from 'lossless-json';
import type { IonApi } from './auth/credentials.js';

const MAX_PAGE_ROWS = 100_000;

interface Status {
  queryId: string;
  status: string;
  rowCount: number;
  message?: string;
}

export type Row = Record<string, unknown>;

/** A small client of the local lake, for the demo and for tests. Its token is good for one lifetime. */
export class LakeClient {
  private constructor(
    private readonly gateway: string,
    readonly token: string,
  ) {}

  static async connect({ iu, ti, pu, ot, ci, cs, saak, sask }: IonApi): Promise<LakeClient> {
    const form = { grant_type: 'password', client_id: ci, client_secret: cs, username: saak, password: sask };
    const response = await succeeded(fetch(pu + ot, { method: 'POST', body: new URLSearchParams(form) }));
    return new LakeClient(`${iu}/${ti}`, ((await response.json()) as { access_token: string }).access_token);
  }

  /** `path` follows the tenant, as in `/DATAFABRIC/datalake/v2/ping`. */
  fetch(path: string, init: RequestInit = {}): Promise<Response> {
    const headers = new Headers(init.headers);
    headers.set('authorization', `Bearer ${this.token}`);
    return fetch(this.gateway + path, { ...init, headers });
  }

  /** All rows of a Compass query. `number` is given the digits of each number. */
  async query(sql: string, number: (digits: string) => unknown): Promise<Row[]> {
    const jobs = '/DATAFABRIC/compass/v2/jobs/';
    const compass = (path: string, init?: RequestInit): Promise<Response> => succeeded(this.fetch(jobs + path, init));
    let job = (await (await compass('', { method: 'POST', body: sql })).json()) as Status;
    while (job.status === 'RUNNING') job = (await (await compass(`${job.queryId}/status?timeout=25`)).json()) as Status;
    if (job.status !== 'FINISHED') throw new Error(job.message ?? job.status);
    let rows: Row[] = [];
    for (let limit = Math.min(job.rowCount, MAX_PAGE_ROWS); rows.length < job.rowCount;) {
      const page = await this.fetch(`${jobs}${job.queryId}/result?offset=${rows.length}&limit=${limit}`);
      const text = await page.text();
      if (page.ok) rows = rows.concat(parse(text, null, number) as Row[]);
      else if (limit > 1 && text.includes('"messageCode":"760"')) limit = Math.ceil(limit / 4);
      else throw new Error(`The lake answered ${page.status}: ${text}`);
    }
    return rows;
  }
}

export async function succeeded(request: Promise<Response>): Promise<Response> {
  const response = await request;
  if (!response.ok) throw new Error(`The lake answered ${response.status}: ${await response.text()}`);
  return response;
}
