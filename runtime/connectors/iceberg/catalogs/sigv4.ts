import { S3Client } from '@aws-sdk/client-s3';
import { SignatureV4 } from '@smithy/signature-v4';
import type { ConnectionSpec } from '../../../../crds/index.js';
import { awsConfig, awsError } from '../../../kit/aws.js';
import type { Resolver } from '../../../model/context.js';

type Spec = NonNullable<NonNullable<ConnectionSpec['icebergCatalog']>['sigv4']>;

/** Gives the headers that sign a request. */
export type Signer = (url: string, request: { method: string; body?: string }) => Promise<Record<string, string>>;

export function signerOf(spec: Spec, resolver: Resolver, peer: string): Signer {
  // This client calls nothing. It finds the pod's identity and region, as for a bucket.
  const { credentials, region, sha256 } = new S3Client(awsConfig(spec, resolver)).config;
  const signature = new SignatureV4({ service: spec.service, credentials, region, sha256 });
  return async (url, { method, body }) => {
    const { protocol, hostname, host, pathname: path, searchParams } = new URL(url);
    const request = {
      protocol,
      hostname,
      path,
      method,
      body,
      query: Object.fromEntries(searchParams),
      headers: { host },
    };
    const { headers } = await signature.sign(request).catch((error: unknown) => Promise.reject(awsError(error, peer)));
    return headers;
  };
}
