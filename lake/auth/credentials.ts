import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import type { Database } from '../store/database.js';

export const TENANT = 'LOCAL_DEV';

export interface Consumer {
  consumerKey: string;
  secretKey: string;
}

export interface Credentials {
  client: Login;
  account: Login;
  oauth1: Consumer;
}

export interface Login {
  id: string;
  secret: string;
}

/** The contents of an .ionapi file. */
export type IonApi = Record<'ti' | 'cn' | 'ci' | 'cs' | 'iu' | 'pu' | 'oa' | 'ot' | 'or' | 'saak' | 'sask', string> & {
  /** Not Infor's: it spares a publisher the wait for a delay that this lake does not have. */
  sluice_streaming_delay_ms: number;
};

export function randomSecret(): string {
  return randomBytes(32).toString('base64url');
}

export function digest(secret: string): Buffer {
  return createHash('sha256').update(secret).digest();
}

export function sameSecret(given: string, expected: string): boolean {
  return timingSafeEqual(digest(given), digest(expected));
}

export function sameLogin(given: Login, expected: Login): boolean {
  return sameSecret(JSON.stringify([given.id, given.secret]), JSON.stringify([expected.id, expected.secret]));
}

export function basicLogin(authorization = ''): Login | undefined {
  const encoded = /^Basic +(\S+)$/i.exec(authorization)?.[1];
  if (!encoded) return undefined;
  const [id = '', ...secret] = Buffer.from(encoded, 'base64').toString().split(':');
  return { id, secret: secret.join(':') };
}

/** Made when a data directory is first used, and the same from then on. */
export function credentialsOf(database: Database): Credentials {
  const stored = database.prepare<[], string>('SELECT json FROM credentials').pluck().get();
  if (stored) return JSON.parse(stored) as Credentials;
  const credentials: Credentials = {
    client: { id: `${TENANT}~${randomSecret()}`, secret: randomSecret() },
    account: { id: `${TENANT}#${randomSecret()}`, secret: randomSecret() },
    oauth1: { consumerKey: randomSecret(), secretKey: randomSecret() },
  };
  database.prepare('INSERT INTO credentials VALUES (?)').run(JSON.stringify(credentials));
  return credentials;
}

export function ionApiOf({ client, account }: Credentials, url: string, streamingDelayMs = 0): IonApi {
  return {
    ti: TENANT,
    cn: 'sluice-local-lake',
    ci: client.id,
    cs: client.secret,
    iu: url,
    pu: `${url}/${TENANT}/as/`,
    oa: 'authorization.oauth2',
    ot: 'token.oauth2',
    or: 'revoke_token.oauth2',
    saak: account.id,
    sask: account.secret,
    sluice_streaming_delay_ms: streamingDelayMs,
  };
}
