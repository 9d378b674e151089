import type { HttpAuthentication } from '../../../crds/index.js';
import type { Resolver } from '../../model/context.js';
import { Stalled } from '../../model/errors.js';
import { validUrl } from './faults.js';
import type { Network } from './network.js';
import { OAuth2 } from './oauth2.js';

export interface Credentials {
  /** The header that carries them, if not `authorization`. */
  header?: string;
  /** That header's value for one request. */
  authorization(method: string, url: string, signal: AbortSignal): Promise<string>;
  /** Called when this value got a 401, with `wasNew` if it came after another had. Returns whether to try a new one. */
  forget(authorization: string, wasNew: boolean): boolean;
  /** Ends the pause after refused sign-ins. */
  tryAgain?(): void;
}

/** The credentials that a connection's fields name, if any. It dials nothing. */
export function credentialsOf(spec: HttpAuthentication, resolver: Resolver, network: Network): Credentials | undefined {
  const { tokenSecretRef, basic, header, oauth2 } = spec;
  if (tokenSecretRef) return fixed(`Bearer ${resolver.secret(tokenSecretRef)}`, 'tokenSecretRef');
  if (header)
    return {
      ...fixed(resolver.secret(header.valueSecretRef), 'header.valueSecretRef'),
      header: header.name.toLowerCase(),
    };
  if (basic) {
    const password = basic.passwordSecretRef ? resolver.secret(basic.passwordSecretRef) : '';
    return fixed(
      `Basic ${Buffer.from(`${resolver.secret(basic.userSecretRef)}:${password}`).toString('base64')}`,
      'basic',
    );
  }
  if (!oauth2) return undefined;
  return OAuth2.shared(network, {
    tokenUrl: validUrl(oauth2.tokenUrl, 'oauth2.tokenUrl'),
    clientId: resolver.secret(oauth2.clientIdSecretRef),
    clientSecret: resolver.secret(oauth2.clientSecretSecretRef),
    fields: { ...oauth2.parameters, grant_type: 'client_credentials', ...(oauth2.scope && { scope: oauth2.scope }) },
    mayWantBasic: true,
    fix: 'Check the client ID, the client secret and the scope.',
  });
}

function fixed(value: string, field: string): Credentials {
  if (!/^[ -~]+$/.test(value))
    throw new Stalled(
      'InvalidSecret',
      `The Secret of ${field} must hold one line of ASCII text, since it goes into a header.`,
    );
  return { authorization: async () => value, forget: () => false };
}
