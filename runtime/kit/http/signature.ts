import { createHmac } from 'node:crypto';

/** The headers by which a receiver can tell that a call came from Sluice, and when. */
export function signatureOf(key: string, body: string | Buffer): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const signature = createHmac('sha256', key).update(`${timestamp}.`).update(body).digest('hex');
  return { 'x-sluice-timestamp': timestamp, 'x-sluice-signature': `sha256=${signature}` };
}
