import { Blob } from 'node:buffer';
import { stringify } from 'lossless-json';
import { FormData } from 'undici';
import type { BodHeaders } from '../../../formats/reading/bod.js';
import type { Message } from '../../../model/destination.js';
import { Rejected } from '../../../model/errors.js';
import { fileNameOf, MESSAGING } from './protocol.js';
import type { Service } from './service.js';

/** The ION Messaging Service, version 3. */
export class Messaging {
  constructor(
    private readonly service: Service,
    readonly logicalId: string,
    private readonly localLogicalId: string,
  ) {}

  async send({ id, schema, payload, batch }: Message, signal: AbortSignal, headers?: BodHeaders): Promise<void> {
    if (payload.bytes > MESSAGING.messageBytes) {
      throw new Rejected(
        'MessageTooLarge',
        `${payload.bytes} bytes are more than the 5 MB of an ION message. Exclude the large column, or use DataLakeIngestion.`,
      );
    }
    const parameters = {
      documentName: schema.object,
      messageId: id,
      fromLogicalId: this.logicalId,
      toLogicalId: this.localLogicalId,
      encoding: MESSAGING.encoding,
      characterSet: 'UTF-8',
      instances: payload.records,
      batchId: batch?.id,
      batchSequence: batch?.sequence,
      batchSize: batch?.size,
      ...headers,
    };
    const document: Buffer[] = [];
    for await (const lines of payload.ndjson()) document.push(lines);
    const request = new Blob([stringify(parameters)!], { type: 'application/json' });
    const body = new FormData();
    body.set('ParameterRequest', request, 'parameters.json');
    body.set('MessagePayload', new Blob(document, { type: 'application/octet-stream' }), fileNameOf(schema));
    const fix = `Check that ION has a connection point ${this.logicalId} that may send the document ${schema.object}.`;
    await this.service.deliver('/service/v3/multipartMessage', { body, signal }, fix);
  }

  check(signal: AbortSignal): Promise<void> {
    return this.service.confirm('/service/ping', { signal });
  }
}
