import { z } from 'zod';
import { httpUrl, secretRef, text } from './fields.js';
import { type Rule, withRules } from './rules.js';

const headerName = z
  .string()
  .max(256)
  .regex(/^[-\w]+$/, 'must be the name of a header, such as X-Api-Key');

export const headers = z.record(
  headerName,
  z
    .string()
    .max(4096)
    .regex(/^[ -~]*$/, 'must be one line of ASCII text'),
);

/** The ways to sign in, of which a connection has at most one. */
export const httpAuthentication = {
  tokenSecretRef: secretRef.optional().describe('A bearer token.'),
  basic: z
    .strictObject({
      userSecretRef: secretRef.describe('The user name.'),
      passwordSecretRef: secretRef.optional().describe('The password. By default, an empty one.'),
    })
    .optional()
    .describe('Basic authentication.'),
  header: z
    .strictObject({
      name: headerName.describe('The name of the header, such as `X-Api-Key`.'),
      valueSecretRef: secretRef.describe('Its whole value.'),
    })
    .optional()
    .describe('A key in a header.'),
  oauth2: z
    .strictObject({
      tokenUrl: httpUrl.describe('The token endpoint.'),
      clientIdSecretRef: secretRef.describe('The client ID.'),
      clientSecretSecretRef: secretRef.describe('The client secret.'),
      scope: text.optional().describe('The scopes to ask for, separated by spaces.'),
      parameters: z
        .record(z.string(), text)
        .optional()
        .describe('Further fields of the token request, such as `audience` or `resource`.'),
    })
    .optional()
    .describe('OAuth 2.0 client credentials.'),
};
export type HttpAuthentication = z.output<z.ZodObject<typeof httpAuthentication>>;

export const httpTransport = {
  caSecretRef: secretRef.optional().describe('PEM certificates of a private certificate authority to trust.'),
  proxyUrl: httpUrl.optional().describe('An HTTP proxy for every call.'),
};
export type HttpTransport = z.output<z.ZodObject<typeof httpTransport>>;

export function atMostOne(keys: string[]): Rule {
  return {
    rule: `[${keys.map((key) => `has(self.${key})`).join(', ')}].filter(given, given).size() <= 1`,
    message: `set at most one of ${keys.join(', ')}`,
  };
}

export const httpConnection = withRules(
  z.strictObject({
    url: httpUrl.describe('What the paths of flows are added to, such as `https://api.example.com/v1`.'),
    ...httpAuthentication,
    ...httpTransport,
    headers: headers.optional().describe('Further headers of every call. Put nothing secret here.'),
    requestsPerMinute: z
      .int()
      .min(1)
      .max(1_000_000)
      .optional()
      .describe('The most calls that a pod makes to this host in any minute.'),
  }),
  atMostOne(Object.keys(httpAuthentication)),
);
export type HttpAccess = z.output<typeof httpConnection>;
