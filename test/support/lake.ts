import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { deflateSync } from 'node:zlib';
import { LakeClient, succeeded } from '../../lake/client.js';
import { startLake, type IonApi, type LakeOptions } from '../../lake/index.js';

export const LOGICAL_ID = 'lid://acme.erp.test';

/** A number where a double holds it exactly; otherwise its digits, as a string. */
function exactly(digits: string): number | string {
  const plain = digits.includes('.') && !/e/i.test(digits) ? digits.replace(/\.?0+$/, '') : digits;
  const number = Number(digits);
  const isExact = String(number) === plain && (Number.isSafeInteger(number) || !/^-?\d+$/.test(plain));
  return isExact ? number : digits;
}

/** Talks to any running lake, such as a `sluice lake` process, with a fresh token for each call. */
export function lakeAt(ionapi: IonApi) {
  /** `path` follows the tenant, as in `/DATAFABRIC/datalake/v2/ping`. */
  const request = async (path: string, init?: RequestInit) => (await LakeClient.connect(ionapi)).fetch(path, init);
  const text = async (path: string, init?: RequestInit) => (await succeeded(request(path, init))).text();

  return {
    request,
    token: async () => (await LakeClient.connect(ionapi)).token,

    /** Compass rows, without their null values. Pass `String` to get every number as the digits that were sent. */
    async query(sql: string, number: (digits: string) => unknown = exactly): Promise<Record<string, any>[]> {
      return (await LakeClient.connect(ionapi)).query(sql, number);
    },

    /** The properties of the data objects with that name, oldest first; `dl_channel` tells how each came. */
    async objects(name = '*'): Promise<Record<string, any>[]> {
      const query = new URLSearchParams({ filter: `dl_document_name eq '${name}'`, records: '10000' });
      return JSON.parse(await text(`/DATAFABRIC/datalake/v2/dataobjects?${query.toString()}`)).fields;
    },

    payload: (id: string) => text(`/DATAFABRIC/datalake/v2/dataobjects/${id}`),

    /** What the Catalog holds for an object. */
    definition: async (name: string) => JSON.parse(await text(`/IONSERVICES/datacatalog/v1/object/${name}`)),

    async register(definition: { name: string; type?: string; schema: object; properties?: object }) {
      const body = JSON.stringify({ type: 'JSON', ...definition });
      const headers = { 'content-type': 'application/json' };
      await text('/IONSERVICES/datacatalog/v1/object', { method: 'POST', headers, body });
    },

    /** Stores one data object through batch ingestion and returns its id. */
    async upload(name: string, content: string | object[], fields: Record<string, string> = {}): Promise<string> {
      const plain = typeof content === 'string' ? content : content.map((row) => `${JSON.stringify(row)}\n`).join('');
      const body = formOf({
        dl_document_name: name,
        dl_from_logical_id: LOGICAL_ID,
        ...fields,
        file: deflateSync(plain),
      });
      return JSON.parse(await text('/DATAFABRIC/ingestion/v1/dataobjects', { method: 'POST', body })).dl_id;
    },
  };
}

export function formOf(parts: Record<string, string | Buffer | undefined>): FormData {
  const form = new FormData();
  for (const [name, value] of Object.entries(parts)) {
    if (value !== undefined) form.set(name, typeof value === 'string' ? value : new Blob([value]));
  }
  return form;
}

/**
 * A lake in this process, with its rates lifted unless `unlimited: false`. Without `data` it lives in a temporary
 * folder, which `close` removes.
 */
export async function startTestLake(options: Partial<LakeOptions> = {}) {
  const data = options.data ?? mkdtempSync(join(tmpdir(), 'sluice-lake-'));
  const lake = await startLake({ unlimited: true, ...options, data });
  return {
    ...lake,
    ...lakeAt(lake.ionapi),
    data,
    async close() {
      await lake.close();
      if (!options.data) rmSync(data, { recursive: true, force: true });
    },
  };
}

export type TestLake = Awaited<ReturnType<typeof startTestLake>>;
