import type pg from 'pg';
import { parse, toClientConfig } from 'pg-connection-string';
import { Stalled } from '../errors.js';

const SSL_MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'];
const SYSTEM_ROOTS = /(?<=[?&])sslrootcert=system(?=&|$)/;

/** The ways in which libpq would try to connect to this URL, in its order. */
export function attemptsOf(url: string): pg.ClientConfig[] {
  const systemRoots = SYSTEM_ROOTS.test(url.trim());
  const { sslmode, ...config } = configOf(url.trim().replace(SYSTEM_ROOTS, ''));
  const mode = sslmode ?? (systemRoots || config.ssl === true ? 'verify-full' : 'prefer');
  if (!SSL_MODES.includes(mode)) throw invalid(`has an unknown sslmode. Use one of ${SSL_MODES.join(', ')}`);

  const plain = { ...config, ssl: false };
  if (mode === 'disable' || config.host?.startsWith('/')) return [plain];
  const files = typeof config.ssl === 'object' ? config.ssl : {};
  if (mode === 'verify-full') return [{ ...config, ssl: { ...files, rejectUnauthorized: true } }];
  // With a root certificate libpq checks the chain in every mode, and the host name only in verify-full.
  const ssl = { ...files, rejectUnauthorized: Boolean(files.ca), checkServerIdentity: (): undefined => undefined };
  const secure = { ...config, ssl };
  return { allow: [plain, secure], prefer: [secure, plain] }[mode] ?? [secure];
}

function configOf(url: string): pg.ClientConfig & { sslmode?: string } {
  if (!/^postgres(ql)?:\/\//.test(url)) throw invalid('must look like postgresql://user:password@host:5432/database');
  try {
    return toClientConfig(parse(url, { useLibpqCompat: !url.includes('uselibpqcompat=') }));
  } catch (error) {
    const { path, message } = error as NodeJS.ErrnoException;
    if (path) throw invalid(`names the file ${path}, which cannot be read`);
    if (message.includes('verify-ca')) throw invalid('needs sslrootcert for sslmode=verify-ca');
    throw invalid('cannot be parsed. Percent-encode any of @ : / ? # % in the user name and password');
  }
}

function invalid(problem: string): Stalled {
  return new Stalled('InvalidUrl', `The PostgreSQL URL ${problem}.`);
}
