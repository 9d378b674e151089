import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { parseIonApi } from '../../runtime/connectors/infor/client/ionapi.js';
import { type Choices, type DatabaseChoice, draft, type FilesChoice } from '../../runtime/draft.js';
import { BadInput } from '../terminal/exit.js';
import { count, print } from '../terminal/format.js';
import type { OutputOptions } from '../terminal/options.js';

interface InitOptions extends OutputOptions, Pick<Choices, 'name' | 'namespace' | 'capture' | 'logicalId'> {
  dir: string;
  table?: string[];
  ionapi?: string;
  to?: string;
  force?: boolean;
}

export async function init(url: string, options: InitOptions): Promise<void> {
  const manifestFile = join(options.dir, 'sluice.yaml');
  const secretFile = join(options.dir, 'secret.yaml');
  const existing = [manifestFile, secretFile].find((file) => existsSync(file));
  if (existing && !options.force)
    throw new BadInput(`${existing} exists. Choose another --dir, or replace it with --force.`);

  const database = databaseOf(url);
  const destination = options.ionapi
    ? { ionApi: await readIonApi(options.ionapi).catch(refuseFile) }
    : destinationOf(options.to ?? 'ndjson');
  const { manifests, secret, capture, tables, refused, needs, warnings } = await draft({
    ...options,
    database,
    tables: options.table,
    destination,
  });

  const files = [manifestFile];
  try {
    await mkdir(options.dir, { recursive: true });
    await writeFile(manifestFile, manifests);
    // A file that exists would keep its permissions.
    await rm(secretFile, { force: true });
    if (secret) {
      await writeFile(secretFile, secret, { mode: 0o600 });
      await ignoreInGit(options.dir, basename(secretFile));
      files.push(secretFile);
    }
  } catch (error) {
    refuseFile(error);
  }

  const paragraphs = [
    [
      `Wrote ${manifestFile}, which publishes ${count(tables.length, 'table')} to ${placeOf(destination)}.`,
      secret && `Wrote ${secretFile}, which holds the credentials. Keep it out of version control.`,
      !options.ionapi && !options.to && 'For another destination, run init with --to or --ionapi.',
      'place' in destination && 'files' in destination.place && 'On a cluster, files need a volume in spec.pod.',
      capture === 'Triggers' &&
        'The first run adds triggers and a change log to the database. sluice drop removes them.',
    ],
    refused.length > 0 && ['Tables that cannot be published:', ...refused.map(({ message }) => `  ${message}`)],
    refused.some(({ message }) => message.includes('capture: Compare')) && [
      'To publish those that have no key or are views, run init with --capture Compare.',
    ],
    needs.length > 0 && ['The server still needs:', ...needs.map(({ message }) => `  ${message}`)],
    warnings.length > 0 && ['Warnings:', ...warnings.map((warning) => `  ${warning}`)],
    ['Next:', `  sluice check -f ${options.dir}`, `  sluice run -f ${options.dir} --state state`],
  ];
  const text = paragraphs.flatMap((lines) => (lines ? lines.filter(Boolean).join('\n') : [])).join('\n\n');
  print(options, { files, tables, refused, needs, warnings }, text);
}

const FORMATS = ['Iceberg', 'Parquet', 'Csv', 'Ndjson'] as const;

function destinationOf(to: string): DatabaseChoice | FilesChoice {
  const [, name = '', where = 'lake-files'] = /^(\w+)(?::(.+))?$/s.exec(to) ?? [];
  const format = FORMATS.find((each) => each.toLowerCase() === name.toLowerCase());
  const [, bucket, prefix] = /^s3:\/\/([^/]+)\/?(.+)?$/s.exec(where) ?? [];
  if (format) return { format, place: bucket ? { s3: { bucket, prefix } } : { files: { path: resolve(where) } } };
  if (/^(postgres|postgresql|mysql|mariadb|sqlite):./i.test(to)) return databaseOf(to);
  throw new BadInput(
    '--to must be iceberg, parquet, csv or ndjson, each with an optional :DIRECTORY or :s3://BUCKET/PREFIX, or the URL of a database.',
  );
}

function placeOf(destination: Choices['destination']): string {
  if ('ionApi' in destination) return 'the Data Lake';
  if ('kind' in destination) return `a ${destination.kind} database`;
  return 'files' in destination.place ? destination.place.files.path : `the bucket ${destination.place.s3.bucket}`;
}

function databaseOf(url: string): DatabaseChoice {
  const scheme = /^([a-z][a-z0-9+]+):/i.exec(url)?.[1]?.toLowerCase();
  if (scheme === 'postgres' || scheme === 'postgresql') return { kind: 'postgres', address: url };
  if (scheme === 'mysql' || scheme === 'mariadb') return { kind: 'mysql', address: url };
  if (scheme === 'sqlite' || scheme === 'file')
    return { kind: 'sqlite', address: resolve(url.replace(/^\w+:(\/\/)?/, '')) };
  if (existsSync(url)) return { kind: 'sqlite', address: resolve(url) };
  throw new BadInput('The URL must start with postgres://, mysql:// or sqlite:, or be the path of a SQLite file.');
}

async function readIonApi(file: string): Promise<string> {
  const content = await readFile(file, 'utf8');
  parseIonApi(content, file);
  return content;
}

async function ignoreInGit(directory: string, name: string): Promise<void> {
  const file = join(directory, '.gitignore');
  const lines = existsSync(file) ? (await readFile(file, 'utf8')).split(/\r?\n/) : [''];
  if (!lines.includes(name)) await writeFile(file, `${lines.at(-1) ? '\n' : ''}${name}\n`, { flag: 'a' });
}

function refuseFile(error: unknown): never {
  throw new BadInput((error as Error).message);
}
