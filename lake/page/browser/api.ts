import type { Answer, History, Key, Overview, Row } from '../protocol.js';

const TOKEN = 'sluice-lake-token';

export class LoggedOut extends Error {}

export const isLoggedIn = (): boolean => localStorage.getItem(TOKEN) !== null;

/** The key of a printed link is taken out of the address bar, where it would be seen and bookmarked. */
export function takeKeyFromLink(): boolean {
  const key = new URLSearchParams(location.hash.slice(1)).get('key');
  if (!key) return false;
  localStorage.setItem(TOKEN, key);
  history.replaceState(null, '', location.pathname);
  return true;
}

export async function logIn(id: string, secret: string): Promise<void> {
  const { token } = await json<{ token: string }>('session', { id, secret });
  localStorage.setItem(TOKEN, token);
}

export async function logOut(): Promise<void> {
  const revoked = send('session', { method: 'DELETE' });
  localStorage.removeItem(TOKEN);
  sessionStorage.clear();
  // A lake that is down cannot revoke the token, which this browser has forgotten all the same.
  await revoked.catch(() => {});
}

export const overview = (signal: AbortSignal): Promise<Overview> => json('overview', undefined, signal);
export const query = (sql: string, signal: AbortSignal): Promise<Answer> => json('results', { sql }, signal);
export const rowsFrom = (id: string, offset: number, signal: AbortSignal): Promise<Row[]> =>
  json(`results/${id}?offset=${offset}`, undefined, signal);
export const csvOf = async (id: string, signal: AbortSignal): Promise<Blob> =>
  (await send(`results/${id}/csv`, { signal })).blob();
export const historyOf = (object: string, key: Key, signal: AbortSignal): Promise<History> =>
  json('history', { object, key }, signal);

async function json<Reply>(path: string, body?: object, signal?: AbortSignal): Promise<Reply> {
  const response = await send(path, { method: body ? 'POST' : 'GET', body: JSON.stringify(body), signal });
  return (await response.json()) as Reply;
}

async function send(path: string, init: RequestInit): Promise<Response> {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}`, 'content-type': 'application/json' };
  const response = await fetch(`page/${path}`, { ...init, headers }).catch(() => {
    throw new Error('The lake does not answer. Check that it is still running.');
  });
  if (response.ok) return response;
  if (response.status === 413) throw new Error('The query is longer than 1 MB. Shorten it.');
  const { error, errors } = (await response.json().catch(() => ({}))) as {
    error?: string;
    errors?: { message: string }[];
  };
  if (response.status === 401) throw new LoggedOut(error);
  throw new Error(errors?.[0]?.message ?? `The lake answered with the status ${response.status}.`);
}
