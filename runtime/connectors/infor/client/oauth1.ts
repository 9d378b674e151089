import { createHmac } from 'node:crypto';
import OAuth from 'oauth-1.0a';
import type { Credentials } from '../../../kit/http/credentials.js';

/** Two-legged OAuth 1.0a: each request is signed with the consumer's secret alone, and its body is not. */
export class OAuth1 implements Credentials {
  readonly signer: OAuth;

  constructor(consumer: OAuth.Consumer, signatureMethod: 'HMAC-SHA256' | 'HMAC-SHA1') {
    const hash = signatureMethod === 'HMAC-SHA1' ? 'sha1' : 'sha256';
    this.signer = new OAuth({
      consumer,
      signature_method: signatureMethod,
      hash_function: (base, key) => createHmac(hash, key).update(base).digest('base64'),
    });
  }

  async authorization(method: string, url: string): Promise<string> {
    // The signature wants the host in lower case and no default port, which is how `URL` writes them.
    return this.signer.toHeader(this.signer.authorize({ method, url: new URL(url).href })).Authorization;
  }

  forget(): boolean {
    return false;
  }
}
