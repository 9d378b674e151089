import { Blob } from 'node:buffer';
import { FormData } from 'undici';
import type { Message } from '../../../model/destination.js';
import { BATCH_INGESTION, fileNameOf } from './protocol.js';
import type { Call, Service } from './service.js';

const { rate, pingPath } = BATCH_INGESTION;

type Upload = Pick<Message, 'schema' | 'payload' | 'sealedAt'>;

export class BatchIngestion {
  constructor(
    private readonly service: Service,
    private readonly logicalId: string,
  ) {}

  async send({ schema, payload, sealedAt }: Upload, signal: AbortSignal, accountingEntity?: string): Promise<void> {
    const body = new FormData();
    body.set('dl_document_name', schema.object);
    body.set('dl_from_logical_id', this.logicalId);
    body.set('dl_instance_count', String(payload.records));
    body.set('decompressed_size', String(payload.bytes));
    body.set('dl_source_publication_date', sealedAt.toISOString());
    if (accountingEntity) body.set('dl_header_accounting_entity', accountingEntity);
    body.set('file', new Blob(payload.zlib(), { type: 'application/octet-stream' }), fileNameOf(schema));
    const fix = `Check the logical ID ${this.logicalId}, and that the Data Catalog has ${schema.object}.`;
    await this.service.deliver('/dataobjects', { body, rate, signal }, fix);
  }

  async check(signal: AbortSignal): Promise<void> {
    const ping = await this.service.call(pingPath, { expect: [404], rate, signal });
    if (ping.ok) return ping.accept();
    await ping.discard();
    // The service may have no ping. An empty upload stores nothing, and only the right URL refuses it as invalid.
    const empty: Call = { method: 'POST', body: new FormData(), expect: [400, 415, 422], rate, signal };
    await (await this.service.call('/dataobjects', empty)).discard();
  }
}
