import { networkError } from '../network.js';
import { SluiceError, Stalled, Throttled, Transient } from '../../model/errors.js';

export type Headers = Record<string, string | string[] | undefined>;

/** After a 429 that has no `Retry-After`. */
const DEFAULT_PAUSE_MS = 5000;
const LONGEST_PAUSE_MS = 900_000;

/** Classifies a status that says nothing about the content of the request. */
export function statusError(peer: string, status: number, headers: Headers): SluiceError {
  const answer = `${peer} answered ${status}.`;
  if (status === 429) return new Throttled(`${answer} Its quota is used up.`, pauseOf(headers));
  if (status === 503 && headers['retry-after'])
    return new Throttled(`${answer} It asks for a pause.`, pauseOf(headers));
  if (status >= 500 || status === 408 || status === 409) return new Transient('Unavailable', answer);
  if (status === 401)
    return new Stalled('AuthenticationFailed', `${answer} Check the credentials, and whom they are for.`);
  if (status === 403) {
    return new Stalled('PermissionDenied', `${answer} Check that the credentials have the roles for this service.`);
  }
  if (status === 407) return proxyError(peer, status);
  if (status < 400 || status === 404 || status === 405) return new Stalled('WrongUrl', `${answer} Check its URL.`);
  return new Stalled('RequestRefused', `${answer} It does not accept the request.`);
}

function pauseOf(headers: Headers): number {
  const value = String(headers['retry-after']);
  const ms = /^[\d.]+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return ms >= 0 ? Math.min(ms, LONGEST_PAUSE_MS) : DEFAULT_PAUSE_MS;
}

function proxyError(peer: string, status: number): SluiceError {
  const Kind = status >= 500 ? Transient : Stalled;
  return new Kind('ProxyRefused', `The proxy answered ${status} when asked for ${peer}. Check proxyUrl.`);
}

/** Classifies a call that got no whole answer. */
export function transportError(error: unknown, peer: string): SluiceError {
  if (error instanceof SluiceError) return error;
  const tunnelStatus = /^Proxy response \((\d+)\)/.exec((error as Error).message)?.[1];
  if (tunnelStatus) return proxyError(peer, Number(tunnelStatus));
  return networkError(error, peer) ?? badReply(peer);
}

export function badReply(peer: string): SluiceError {
  return new Transient('BadReply', `${peer} gave an answer that is incomplete or not understood. Check its URL.`);
}

export function validUrl(url: string, field: string): string {
  if (URL.canParse(url)) return url;
  throw new Stalled('WrongUrl', `${field} is not a valid URL. Replace a placeholder such as <ion> with host and port.`);
}
