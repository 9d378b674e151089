import { z } from 'zod';
import { Stalled, Throttled } from '../../model/errors.js';
import { statusError } from './faults.js';
import { Gate, ONE_AT_A_TIME } from './gate.js';
import type { Network } from './network.js';
import { sharedBy } from './shared.js';

/** For a token whose answer has no `expires_in`. */
const DEFAULT_TOKEN_SECONDS = 7200;

export interface Grant {
  tokenUrl: string;
  clientId: string;
  clientSecret: string;
  /** Of the request for a token: `grant_type`, `scope` and so on. */
  fields: Record<string, string>;
  /** If the server refuses the client's secret in the form, it is offered as Basic authentication. Servers differ. */
  mayWantBasic?: boolean;
  /** The advice for a refusal. */
  fix: string;
}

interface Token {
  authorization: string;
  refreshToken?: string;
  renewAt: number;
  expiresAt: number;
}

const grantReply = z.object({
  access_token: z.string().regex(/^[!-~]+$/),
  expires_in: z.coerce.number().positive().catch(DEFAULT_TOKEN_SECONDS),
  refresh_token: z.string().nullish(),
});

const OAUTH_ERROR = /\b(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type)\b/;

const sessions = sharedBy<OAuth2>();

/** One token for all callers, renewed when four fifths of its life have passed. */
export class OAuth2 {
  private usesBasic = false;
  private token?: Token;
  private readonly renewal = new Gate(ONE_AT_A_TIME);

  private constructor(
    private readonly network: Network,
    private readonly settings: Grant,
  ) {}

  static shared(network: Network, grant: Grant): OAuth2 {
    return sessions([grant, network.ca?.at(-1), network.proxyUrl], () => new OAuth2(network, grant));
  }

  async authorization(_method: string, _url: string, signal: AbortSignal): Promise<string> {
    return this.fresh() ?? this.renewal.pass(signal, async () => this.fresh() ?? this.renew(signal));
  }

  forget(authorization: string): boolean {
    if (this.token?.authorization === authorization) this.token = { ...this.token, renewAt: 0, expiresAt: 0 };
    return true;
  }

  private fresh(): string | undefined {
    return this.token && performance.now() < this.token.renewAt ? this.token.authorization : undefined;
  }

  private async renew(signal: AbortSignal): Promise<string> {
    try {
      this.token = (await this.refreshed(signal)) ?? (await this.signIn(signal));
    } catch (error) {
      const now = performance.now();
      if (!this.token || now >= this.token.expiresAt) throw error;
      // The old token still works. Try again halfway to its end.
      this.token.renewAt = (now + this.token.expiresAt) / 2;
    }
    return this.token.authorization;
  }

  private async refreshed(signal: AbortSignal): Promise<Token | undefined> {
    const refreshToken = this.token?.refreshToken;
    if (!refreshToken) return undefined;
    return this.grant({ grant_type: 'refresh_token', refresh_token: refreshToken }, signal).catch((error) => {
      if (error instanceof Throttled) throw error;
      return undefined;
    });
  }

  private async signIn(signal: AbortSignal): Promise<Token> {
    const { fields, mayWantBasic } = this.settings;
    try {
      return await this.grant(fields, signal);
    } catch (error) {
      if (!mayWantBasic || !(error instanceof Stalled) || error.reason !== 'AuthenticationFailed') throw error;
      this.usesBasic = !this.usesBasic;
      return this.grant(fields, signal);
    }
  }

  private async grant(fields: Record<string, string>, signal: AbortSignal): Promise<Token> {
    const { tokenUrl, clientId, clientSecret, fix } = this.settings;
    const basic = Buffer.from([clientId, clientSecret].map(encodeURIComponent).join(':')).toString('base64');
    const inForm = this.usesBasic ? fields : { ...fields, client_id: clientId, client_secret: clientSecret };
    const peer = this.network.peer('the token endpoint', tokenUrl);
    const askedAt = performance.now();
    const reply = await this.network.request(tokenUrl, peer, {
      method: 'POST',
      headers: {
        'content-type': 'application/x-www-form-urlencoded',
        accept: 'application/json',
        ...(this.usesBasic && { authorization: `Basic ${basic}` }),
      },
      body: new URLSearchParams(inForm).toString(),
      signal,
    });
    if (reply.status === 400 || reply.status === 401) {
      const code = OAUTH_ERROR.exec(await reply.text())?.[0] ?? reply.status;
      throw new Stalled('AuthenticationFailed', `The credentials were refused by ${peer} (${code}). ${fix}`);
    }
    if (!reply.ok) {
      await reply.discard();
      const error = statusError(peer, reply.status, reply.headers);
      if (error instanceof Throttled) this.renewal.pause(error.retryAfterMs);
      throw error;
    }
    const { access_token, expires_in, refresh_token } = await reply.json(grantReply);
    return {
      authorization: `Bearer ${access_token}`,
      refreshToken: refresh_token ?? fields.refresh_token,
      renewAt: askedAt + expires_in * 800,
      expiresAt: askedAt + expires_in * 1000,
    };
  }
}
