import { createHash } from 'node:crypto';
import { tmpdir } from 'node:os';
import { posix } from 'node:path';
import { addAbortSignal, type Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import type { ConnectionSpec } from '../../../crds/index.js';
import type { Resolver } from '../../model/context.js';
import { fileError, Stalled } from '../../model/errors.js';
import { openNameless } from '../../model/nameless-file.js';
import { awsConfig, awsError, type AwsFailure } from '../aws.js';
import {
  cannotWin,
  type Content,
  FileMissing,
  type ObjectStore,
  OWN_FOLDER,
  type Range,
  type StoredFile,
} from './object-store.js';

const PRECONDITION_FAILED = 412;
const NOT_IMPLEMENTED = 501;

export class S3Store implements ObjectStore {
  readonly location: string;
  readonly #client: S3Client;
  readonly #bucket: string;
  /** Empty, or ending in a slash. */
  readonly #root: string;
  #honoursConditions = false;

  constructor(spec: NonNullable<ConnectionSpec['s3']>, resolver: Resolver) {
    const prefix = spec.prefix?.replace(/^\/+|\/+$/g, '');
    this.#bucket = spec.bucket;
    this.#root = prefix ? `${prefix}/` : '';
    this.location = `s3://${posix.join(spec.bucket, prefix ?? '')}`;
    this.#client = new S3Client({
      ...awsConfig(spec, resolver),
      // These settings also work with servers other than Amazon's.
      region: spec.region ?? (spec.endpoint && 'us-east-1'),
      forcePathStyle: spec.endpoint !== undefined,
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      expectContinueHeader: false,
    });
  }

  list(folder: string, signal: AbortSignal): AsyncGenerator<StoredFile> {
    return this.#list(folder, signal);
  }

  async names(folder: string, signal: AbortSignal): Promise<string[]> {
    const names = [];
    for await (const { key } of this.#list(folder, signal, '/')) names.push(posix.basename(key));
    return names;
  }

  async *#list(folder: string, abortSignal: AbortSignal, Delimiter?: string): AsyncGenerator<StoredFile> {
    const input = { Bucket: this.#bucket, Prefix: this.#root + (folder && `${folder}/`), Delimiter };
    let ContinuationToken: string | undefined;
    do {
      const page = await this.#client
        .send(new ListObjectsV2Command({ ...input, ContinuationToken }), { abortSignal })
        .catch((error: unknown) => this.#fail(error));
      for (const { Key, Size, LastModified, ETag } of page.Contents ?? []) {
        if (Key!.endsWith('/')) continue;
        yield { key: Key!.slice(this.#root.length), size: Size!, modifiedAt: LastModified!, version: ETag! };
      }
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async *read(key: string, abortSignal: AbortSignal): AsyncGenerator<Buffer> {
    try {
      const command = new GetObjectCommand({ Bucket: this.#bucket, Key: this.#root + key });
      const { Body } = await this.#client.send(command, { abortSignal });
      yield* addAbortSignal(abortSignal, Body as Readable);
    } catch (error) {
      this.#fail(error);
    }
  }

  async bytes(key: string, abortSignal: AbortSignal, range?: Range): Promise<Buffer> {
    try {
      const input = {
        Bucket: this.#bucket,
        Key: this.#root + key,
        Range: range && `bytes=${range[0]}-${range[1] - 1}`,
      };
      const { Body } = await this.#client.send(new GetObjectCommand(input), { abortSignal });
      return await buffer(addAbortSignal(abortSignal, Body as Readable));
    } catch (error) {
      if ((error as Error).name === 'NoSuchKey') throw new FileMissing(this.location, key);
      this.#fail(error);
    }
  }

  async write(key: string, content: Content, signal: AbortSignal): Promise<void> {
    if (!Array.isArray(content)) return this.#spool(key, content, signal);
    await this.#put(key, content, signal).catch((error: unknown) => this.#fail(error));
  }

  async create(key: string, parts: Uint8Array[], signal: AbortSignal): Promise<void> {
    if ((await this.#putIfAbsent(key, parts, signal)) !== 'Unsupported') return;
    // A server without conditional writes cannot settle a race between two writers.
    for await (const file of this.list(posix.dirname(key), signal)) if (file.key === key) return;
    await this.write(key, parts, signal);
  }

  async win(key: string, parts: Uint8Array[], signal: AbortSignal): Promise<boolean> {
    // Some servers ignore the condition, which only a second write of one file shows.
    const isRefused = async (): Promise<boolean> =>
      (await this.#putIfAbsent(`${OWN_FOLDER}/conditional-write`, [Buffer.from('\n')], signal)) === 'Exists';
    this.#honoursConditions ||= (await isRefused()) || (await isRefused());
    if (!this.#honoursConditions) throw cannotWin(this.location, 'conditional writes');
    return (await this.#putIfAbsent(key, parts, signal)) === 'Written';
  }

  async remove(key: string, abortSignal: AbortSignal): Promise<void> {
    const command = new DeleteObjectCommand({ Bucket: this.#bucket, Key: this.#root + key });
    await this.#client.send(command, { abortSignal }).catch((error: unknown) => this.#fail(error));
  }

  close(): void {
    this.#client.destroy();
  }

  async #put(key: string, parts: Uint8Array[], abortSignal: AbortSignal, IfNoneMatch?: string): Promise<void> {
    const Body = Buffer.concat(parts);
    const ContentMD5 = createHash('md5').update(Body).digest('base64');
    const input = { Bucket: this.#bucket, Key: this.#root + key, Body, ContentMD5, IfNoneMatch };
    await this.#client.send(new PutObjectCommand(input), { abortSignal });
  }

  async #putIfAbsent(
    key: string,
    parts: Uint8Array[],
    signal: AbortSignal,
  ): Promise<'Written' | 'Exists' | 'Unsupported'> {
    try {
      await this.#put(key, parts, signal, '*');
      return 'Written';
    } catch (error) {
      const status = (error as AwsFailure).$metadata?.httpStatusCode;
      if (status === PRECONDITION_FAILED) return 'Exists';
      return status === NOT_IMPLEMENTED ? 'Unsupported' : this.#fail(error);
    }
  }

  /** A request must tell its length first, so content of unknown length passes through a temporary file. */
  async #spool(key: string, content: AsyncIterable<Uint8Array>, abortSignal: AbortSignal): Promise<void> {
    const [file, md5] = [await openNameless(), createHash('md5')];
    try {
      let ContentLength = 0;
      for await (const part of content) {
        await file.appendFile(part).catch((error: unknown) => Promise.reject(fileError(error, tmpdir())));
        md5.update(part);
        ContentLength += part.length;
      }
      const Body = file.createReadStream({ start: 0, autoClose: false });
      const input = {
        Bucket: this.#bucket,
        Key: this.#root + key,
        Body,
        ContentLength,
        ContentMD5: md5.digest('base64'),
      };
      await this.#client
        .send(new PutObjectCommand(input), { abortSignal })
        .catch((error: unknown) => this.#fail(error))
        .finally(() => Body.destroy());
    } finally {
      await file.close();
    }
  }

  #fail(error: unknown): never {
    if ((error as Error).name !== 'NoSuchBucket') throw awsError(error, this.location);
    throw new Stalled('BucketNotFound', `The bucket ${this.#bucket} does not exist. Create it, or correct its name.`);
  }
}

export async function check(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal): Promise<void> {
  const bucket = new S3Store(spec.s3!, resolver);
  try {
    await bucket.list('', signal).next();
  } finally {
    bucket.close();
  }
}
