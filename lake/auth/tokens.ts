import { Refusal } from '../model/errors.js';
import type { Database } from '../store/database.js';
import { digest, randomSecret } from './credentials.js';

type Kind = 'access' | 'refresh' | 'page';

export function bearerOf(authorization = ''): string {
  return /^Bearer +(\S+)$/i.exec(authorization)?.[1] ?? '';
}

/** Tokens outlive a restart. Only their hashes are stored. */
export class Tokens {
  constructor(private readonly database: Database) {}

  issue(kind: Kind, lifetimeMs: number): string {
    const token = randomSecret();
    this.database.transaction(() => {
      this.database.prepare('DELETE FROM tokens WHERE expires <= ?').run(Date.now());
      this.database.prepare('INSERT INTO tokens VALUES (?, ?, ?)').run(digest(token), kind, Date.now() + lifetimeMs);
    })();
    return token;
  }

  isValid(kind: Kind, token: string): boolean {
    const select = 'SELECT 1 FROM tokens WHERE hash = ? AND kind = ? AND expires > ?';
    return this.database.prepare(select).get(digest(token), kind, Date.now()) !== undefined;
  }

  revoke(token: string): void {
    this.database.prepare('DELETE FROM tokens WHERE hash = ?').run(digest(token));
  }

  verify(authorization?: string): void {
    if (this.isValid('access', bearerOf(authorization))) return;
    throw new Refusal(401, 'The bearer token is missing, unknown or expired', { 'www-authenticate': 'Bearer' });
  }
}
