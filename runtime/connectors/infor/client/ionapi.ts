import { z } from 'zod';
import { Stalled } from '../../../model/errors.js';

export interface IonApi {
  tenant: string;
  /** The API gateway's URL for this tenant. */
  gateway: string;
  tokenUrl: string;
  clientId: string;
  clientSecret: string;
  serviceAccount?: { username: string; password: string };
  scope?: string;
  /** Only the credentials file of the local lake has this. */
  streamingDelayMs?: number;
}

const text = z.string().trim().min(1);
const url = z.url({ protocol: /^https?$/ });

const file = z.object({
  ti: text,
  ci: text,
  cs: text,
  iu: url,
  pu: url,
  ot: text,
  saak: z.string().trim().nullish(),
  sask: z.string().trim().nullish(),
  gt: z.string().trim().toLowerCase().nullish(),
  sc: z.union([z.array(z.string()), z.string()]).nullish(),
  sluice_streaming_delay_ms: z.number().min(0).optional(),
});

/** `name` says where the file came from. No message quotes its content. */
export function parseIonApi(content: string, name: string): IonApi {
  const invalid = (cause: string): Stalled =>
    new Stalled(
      'InvalidIonApi',
      `${name} ${cause}. Put the .ionapi credentials file of a Backend Service there, as Infor OS gave it.`,
    );
  let entries: [string, unknown][];
  try {
    // Trimming also takes off a byte order mark.
    entries = Object.entries(JSON.parse(content.trim()));
  } catch {
    throw invalid('is not JSON in UTF-8');
  }
  const { data, error } = file.safeParse(Object.fromEntries(entries.map(([key, value]) => [key.toLowerCase(), value])));
  if (error) throw invalid(`has no valid ${error.issues.map(({ path }) => `"${String(path[0])}"`).join(', ')}`);
  const { ti, ci, cs, iu, pu, ot, saak, sask, gt, sc } = data;
  const asClient = gt === 'client_credentials';
  if (!asClient && !saak !== !sask) throw invalid('has only one of "saak" and "sask"');
  if (!asClient && gt && !saak) throw invalid('has no "saak" and "sask", and its "gt" is not client_credentials');
  return {
    tenant: ti,
    gateway: `${iu.replace(/\/+$/, '')}/${encodeURIComponent(ti)}`,
    tokenUrl: `${pu.replace(/\/+$/, '')}/${ot.replace(/^\/+/, '')}`,
    clientId: ci,
    clientSecret: cs,
    serviceAccount: saak && sask && !asClient ? { username: saak, password: sask } : undefined,
    scope: [sc ?? []].flat().join(' ') || undefined,
    streamingDelayMs: data.sluice_streaming_delay_ms,
  };
}
