import { stringify } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Call as HttpCall, type Endpoint, HttpClient } from '../../../kit/http/client.js';
import type { Reply } from '../../../kit/http/network.js';
import { Rejected, Stalled, Transient } from '../../../model/errors.js';
import { ENVELOPE_COMPLAINT } from './protocol.js';

export interface Call extends HttpCall {
  query?: Record<string, string | number | string[]>;
}

const RETRY_WAITS_MS = [100, 400];

/** One of a tenant's services. */
export class Service extends HttpClient<Endpoint & Required<Pick<Endpoint, 'tenant' | 'credentials'>>> {
  call(path: string, { query, ...call }: Call): Promise<Reply> {
    const { url, tenant } = this.endpoint;
    const headers = { 'X-TenantId': tenant, ...call.headers };
    return this.request(`${url}${path}${query ? `?${stringify(query)}` : ''}`, { ...call, headers });
  }

  /** Like `call`, but retries transient faults. A run makes thousands of reads, and one fault should not end it. */
  async insist(path: string, call: Call): Promise<Reply> {
    for (const wait of RETRY_WAITS_MS) {
      try {
        return await this.call(path, call);
      } catch (error) {
        if (!(error instanceof Transient) || error.reason === 'Timeout') throw error;
        await sleep(wait, undefined, { signal: call.signal });
      }
    }
    return this.call(path, call);
  }

  /** A call whose success is all that matters. */
  async confirm(path: string, call: Call): Promise<void> {
    await (await this.call(path, call)).accept();
  }

  /** Posts records. `envelopeFix` is the advice for a refusal that is not about them. */
  async deliver(path: string, call: Call, envelopeFix: string): Promise<void> {
    const reply = await this.call(path, { ...call, method: 'POST', expect: [400, 412, 413, 422] });
    if (reply.ok) return reply.accept();
    const complaint = await reply.text();
    const answer = `${this.peer} answered ${reply.status}.`;
    if (reply.status === 413) throw new Rejected('MessageTooLarge', `${answer} The message is too large for it.`);
    if (reply.status === 412 || ENVELOPE_COMPLAINT.test(complaint)) {
      throw new Stalled('EnvelopeRefused', `${answer} ${envelopeFix}`);
    }
    throw new Rejected('ContentRefused', `${answer} It refuses the content of the message.`);
  }
}
