import type { HttpClient } from './client.js';

/** The connection's URL followed by a path. Each may have a query. */
export function urlOf({ endpoint }: HttpClient, path = ''): string {
  const base = new URL(endpoint.url);
  const url = new URL(base.origin + (path.startsWith('/') ? base.pathname.replace(/\/+$/, '') : base.pathname) + path);
  url.search = [base.search, url.search].flatMap((search) => search.slice(1) || []).join('&');
  return url.href;
}

/** Sets one query parameter, and leaves the others as they were written. Not every server reads `+` as a space. */
export function withParameter(href: string, name: string, value: string): string {
  const url = new URL(href);
  const others = url.search
    .slice(1)
    .split('&')
    .filter((pair) => pair && !new URLSearchParams(pair).has(name));
  url.search = [...others, `${encodeURIComponent(name).replace(/^%24/, '$')}=${encodeURIComponent(value)}`].join('&');
  return url.href;
}
