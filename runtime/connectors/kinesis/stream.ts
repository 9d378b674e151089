import { DescribeStreamSummaryCommand, KinesisClient, PutRecordsCommand } from '@aws-sdk/client-kinesis';
import type { ConnectionSpec } from '../../../crds/index.js';
import { awsConfig, awsError } from '../../kit/aws.js';
import type { Resolver } from '../../model/context.js';
import { Stalled, Transient } from '../../model/errors.js';
import { kmsError } from './kms.js';

export interface KinesisRecord {
  Data: Uint8Array;
  PartitionKey: string;
}

export interface Failure {
  record: KinesisRecord;
  code: string;
}

export class KinesisStream {
  readonly peer: string;
  private readonly client: KinesisClient;
  private readonly address: { StreamName: string } | { StreamARN: string };

  constructor(spec: NonNullable<ConnectionSpec['kinesis']>, resolver: Resolver) {
    this.peer = `the Kinesis stream ${spec.stream}`;
    this.client = new KinesisClient(awsConfig(spec, resolver));
    this.address = spec.stream.startsWith('arn:') ? { StreamARN: spec.stream } : { StreamName: spec.stream };
  }

  async openShards(abortSignal: AbortSignal): Promise<number> {
    const { StreamDescriptionSummary: summary } = await this.client
      .send(new DescribeStreamSummaryCommand(this.address), { abortSignal })
      .catch((error) => this.fail(error));
    if (!summary?.OpenShardCount) throw new Transient('Unavailable', `No shard of ${this.peer} is open yet.`);
    return summary.OpenShardCount;
  }

  /** Returns the records that were not stored. Kinesis can answer 200 and still refuse some. */
  async put(records: KinesisRecord[], abortSignal: AbortSignal): Promise<Failure[]> {
    const reply = await this.client
      .send(new PutRecordsCommand({ ...this.address, Records: records }), { abortSignal })
      .catch((error) => this.fail(error));
    return records.flatMap((record, index) => {
      const { SequenceNumber, ErrorCode } = reply.Records?.[index] ?? {};
      return SequenceNumber && !ErrorCode ? [] : [{ record, code: ErrorCode ?? 'NoReceipt' }];
    });
  }

  close(): void {
    this.client.destroy();
  }

  private fail(error: Error): never {
    if (error.name === 'ResourceNotFoundException') {
      throw new Stalled('StreamNotFound', `AWS does not know ${this.peer}. Create it, or check stream and region.`);
    }
    throw kmsError(error.name, this.peer) ?? awsError(error, this.peer);
  }
}

export async function check(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal): Promise<void> {
  const stream = new KinesisStream(spec.kinesis!, resolver);
  try {
    await stream.openShards(signal);
  } finally {
    stream.close();
  }
}
