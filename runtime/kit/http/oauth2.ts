import { z } from 'zod';
import { Allowance } from '../../model/allowance.js';
import { SluiceError, Stalled, Throttled } from '../../model/errors.js';
import { statusError } from './faults.js';
import { Gate, ONE_AT_A_TIME } from './gate.js';
import type { Network } from './network.js';
import { Refusals } from './refusals.js';
import { sharedBy } from './shared.js';

/** For a token whose answer has no `expires_in`. */
const DEFAULT_TOKEN_SECONDS = 7200;
/** Sign-ins are rationed, and too many refused ones can lock an account. */
const LONGEST_REFUSAL_MS = 1_800_000;
const LONGEST_OUTAGE_MS = 180_000;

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
  /** Whose sign-ins these count as. */
  tenant?: string;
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

const OAUTH_ERROR = /\b(invalid_(request|client|grant)|unauthorized_client|unsupported_grant_type)\b/;

/** Failures that used up no sign-in, and a 429, which names its own pause. */
const UNANSWERED = ['DnsFailed', 'TlsFailed', 'Unreachable', 'ProxyRefused', 'ConnectionLost', 'Timeout', 'Throttled'];

const sessions = sharedBy<OAuth2>();

/**
 * One token for all callers, renewed when four fifths of its life have passed. After a failed sign-in, they get its
 * error for a growing time. Other credentials have another session, so they are tried at once.
 */
export class OAuth2 {
  private usesBasic = false;
  private token?: Token;
  private readonly renewal = new Gate(ONE_AT_A_TIME);
  private failure: unknown;
  private readonly refusals = new Refusals(LONGEST_REFUSAL_MS);
  private readonly outages = new Refusals(LONGEST_OUTAGE_MS);
  /** Of new tokens that a service refused as it had the old. */
  private readonly futile = new Refusals(LONGEST_REFUSAL_MS);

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

  forget(authorization: string, wasNew: boolean): boolean {
    if (wasNew) this.futile.add();
    if (wasNew || this.futile.isPausing) return false;
    if (this.token?.authorization === authorization) this.token = { ...this.token, renewAt: 0, expiresAt: 0 };
    return true;
  }

  tryAgain(): void {
    for (const each of [this.refusals, this.outages, this.futile]) each.clear();
  }

  private fresh(): string | undefined {
    return this.token && performance.now() < this.token.renewAt ? this.token.authorization : undefined;
  }

  private async renew(signal: AbortSignal): Promise<string> {
    try {
      this.token = await this.obtain(signal);
    } catch (error) {
      const now = performance.now();
      if (!this.token || now >= this.token.expiresAt) throw error;
      // The old token still works. Try again halfway to its end.
      this.token.renewAt = (now + this.token.expiresAt) / 2;
    }
    return this.token.authorization;
  }

  private async obtain(signal: AbortSignal): Promise<Token> {
    if (this.refusals.isPausing || this.outages.isPausing) throw this.failure;
    try {
      const token = (await this.refreshed(signal)) ?? (await this.signIn(signal));
      for (const each of [this.refusals, this.outages]) each.clear();
      return token;
    } catch (error) {
      this.failure = error;
      if (error instanceof SluiceError && !UNANSWERED.includes(error.reason))
        (error instanceof Stalled ? this.refusals : this.outages).add();
      throw error;
    }
  }

  private async refreshed(signal: AbortSignal): Promise<Token | undefined> {
    const refreshToken = this.token?.refreshToken;
    if (!refreshToken) return undefined;
    return this.grant({ grant_type: 'refresh_token', refresh_token: refreshToken }, signal).catch((error) => {
      if (error instanceof Throttled) throw error;
      if (error instanceof Stalled) this.token!.refreshToken = undefined;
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
    const { tokenUrl, clientId, clientSecret, fix, tenant } = this.settings;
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
    if (tenant) Allowance.of(tenant).count('signIn');
    if (reply.status === 400 || reply.status === 401) {
      const text = await reply.text();
      // Infor calls a bad scope `invalid_grant`, and names it only in the description.
      const isScope = /\binvalid_scope\b/.test(text);
      const code = isScope ? 'invalid_scope' : (OAUTH_ERROR.exec(text)?.[0] ?? reply.status);
      const advice = isScope ? `Allow the client the scopes that it asks for. ${fix}` : fix;
      throw new Stalled('AuthenticationFailed', `The credentials were refused by ${peer} (${code}). ${advice}`);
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
