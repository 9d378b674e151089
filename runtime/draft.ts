import { parse } from 'node:path';
import { pino } from 'pino';
import { Document, stringify, type YAMLSeq } from 'yaml';
import { API_VERSION } from '../crds/index.js';
import { misfits } from './check.js';
import { CATALOG } from './connectors/infor/client/protocol.js';
import { flowContext, openSource } from './engine/context.js';
import type { FlowContext } from './model/context.js';
import { type Problem, problemOf, Stalled } from './model/errors.js';
import type { Plan } from './model/plan.js';
import type { Source } from './model/source.js';
import { parseName } from './model/table-names.js';
import { planOfValues } from './plan/plan.js';

export interface DatabaseChoice {
  kind: 'postgres' | 'mysql' | 'sqlite';
  /** A URL, or for SQLite a path. */
  address: string;
}

export interface FilesChoice {
  format: 'Iceberg' | 'Parquet' | 'Csv' | 'Ndjson';
  place: { files: { path: string } } | { s3: { bucket: string; prefix?: string } };
}

export interface Choices {
  database: DatabaseChoice;
  destination: { ionApi: string } | DatabaseChoice | FilesChoice;
  /** Names or patterns. By default, every table. */
  tables?: string[];
  name?: string;
  namespace?: string;
  capture?: 'Log' | 'Triggers' | 'Compare';
  logicalId?: string;
}

export interface Draft {
  /** YAML without credentials. */
  manifests: string;
  secret?: string;
  capture: 'Log' | 'Triggers' | 'Compare';
  tables: string[];
  refused: (Problem & { table: string })[];
  /** What the server lacks for these tables. */
  needs: Problem[];
  warnings: string[];
}

interface TableEntry {
  name: string;
  objectName?: string;
}

const DEADLINE_MS = 120_000;
const MENDED_BY_A_GRANT = ['PermissionDenied', 'RowLevelSecurity'];

/** Reads a database, without changing it, and drafts the manifests that publish it. */
export async function draft(given: Choices): Promise<Draft> {
  const signal = AbortSignal.timeout(DEADLINE_MS);
  const choices = (await allowsBinlog(given, signal)) ? { ...given, capture: 'Log' as const } : given;
  const patterns = choices.tables ?? [choices.database.kind === 'postgres' ? '*.*' : '*'];
  const wanted = patterns.map((name) => ({ name }));

  const first = await survey(choices, wanted, signal);
  const renamed = [...first.tables, ...first.refused.map(({ table }) => table)].flatMap((name) => {
    const isNamesake = first.refused.some(({ table, reason }) => table === name && reason === 'ObjectNameCollision');
    const objectName = objectNameOf(name, isNamesake, choices);
    return objectName ? { name, objectName } : [];
  });
  const others = wanted.filter(({ name }) => !renamed.some((entry) => entry.name === name));
  const { tables, refused } = renamed.length > 0 ? await survey(choices, [...renamed, ...others], signal) : first;
  if (tables.length === 0) {
    const lines = refused.map(({ message }) => `\n  ${message}`).join('');
    throw new Stalled('NoTables', `The database has no table that can be published.${lines}`);
  }

  const entries = tables.map((name) => renamed.find((entry) => entry.name === name) ?? { name });
  const { needs, warnings } = await withSource(choices, entries, async (source) => ({
    needs: (await source.check(signal)).map(problemOf),
    warnings: (await source.survey!(signal)).warnings ?? [],
  }));
  const { resources, secret } = resourcesOf(choices, entries);
  return {
    manifests: yamlOf(resources, refused),
    secret: secret && stringify(secret, YAML_OPTIONS),
    capture: captureOf(choices),
    tables,
    refused,
    needs,
    warnings,
  };
}

/** Undefined where the table's own name will do. Compass wants ASCII letters, digits and `_`. */
function objectNameOf(table: string, isNamesake: boolean, { destination }: Choices): string | undefined {
  const { schema, name } = parseName(table);
  const object = isNamesake ? `${schema}_${name}` : name;
  if ('ionApi' in destination && CATALOG.listing.test(object)) return `${object}_`;
  if (!('ionApi' in destination) || /^\w+$/.test(object)) return isNamesake ? '{schema}_{table}' : undefined;
  return object
    .normalize('NFKD')
    .replaceAll(/\p{M}/gu, '')
    .replaceAll('ß', 'ss')
    .replaceAll(/\W/gu, (sign) => (/\p{L}/u.test(sign) ? `u${sign.codePointAt(0)!.toString(16)}` : '_'));
}

function survey(
  choices: Choices,
  entries: TableEntry[],
  signal: AbortSignal,
): Promise<Pick<Draft, 'tables' | 'refused'>> {
  return withSource(choices, entries, async (source, plan, context) => {
    const found = await source.survey!(signal);
    const faults = [...(found.refused ?? []), ...(await misfits(plan, found.tables, context))];
    // A table that only lacks a grant stays in, and `check` names the grant.
    const refused = faults.filter(({ error }) => !MENDED_BY_A_GRANT.includes(problemOf(error).reason));
    const names = new Set([...found.tables.map(({ name }) => name), ...faults.map(({ table }) => table)]);
    for (const { table } of refused) names.delete(table);
    return {
      tables: [...names].sort(),
      refused: refused.map(({ table, error }) => {
        const problem = problemOf(error);
        return {
          table,
          ...problem,
          message: problem.message.includes(table) ? problem.message : `${table}: ${problem.message}`,
        };
      }),
    };
  });
}

async function withSource<T>(
  choices: Choices,
  tables: TableEntry[],
  use: (source: Source, plan: Plan, context: FlowContext) => Promise<T>,
): Promise<T> {
  const { resources, secret } = resourcesOf(choices, tables);
  const plan = planOfValues(secret ? [...resources, secret] : resources);
  const context = flowContext(plan, plan.flows[0]!, { log: pino({ level: 'silent' }) });
  const source = await openSource(plan, context);
  try {
    return await use(source, plan, context);
  } finally {
    await source.close();
  }
}

async function allowsBinlog(choices: Choices, signal: AbortSignal): Promise<boolean> {
  if (choices.capture || choices.database.kind !== 'mysql') return false;
  const problems = await withSource({ ...choices, capture: 'Log' }, [{ name: '*' }], (source) => source.check(signal));
  return !problems.some(({ reason }) => reason === 'WrongSetting' || reason === 'ReplicationDenied');
}

function captureOf({ capture, database }: Choices): Draft['capture'] {
  return capture ?? (database.kind === 'postgres' ? 'Log' : 'Triggers');
}

function nameOf({ name, database: { kind, address } }: Choices): string {
  // A URL that does not parse may have its password where the path should be.
  const database =
    kind === 'sqlite' ? parse(address).name : (URL.parse(address)?.pathname.match(/^\/([^/@]+)$/)?.[1] ?? '');
  return (
    name ??
    database
      .toLowerCase()
      .slice(0, 40)
      .match(/[a-z0-9]+/g)
      ?.join('-') ??
    'source'
  );
}

function resourcesOf(choices: Choices, tables: TableEntry[]): { resources: object[]; secret?: object } {
  const { database, destination, namespace } = choices;
  const name = nameOf(choices);
  const resource = (kind: string, resourceName: string, spec: object): object => ({
    apiVersion: API_VERSION,
    kind,
    metadata: { name: resourceName, namespace },
    spec,
  });

  const stringData: Record<string, string> = {};
  const hide = (key: string, value: string): object => {
    stringData[key] = value;
    return { name, key };
  };
  const connectionTo = ({ kind, address }: DatabaseChoice, key: string): object => ({
    [kind]: kind === 'sqlite' ? { path: address } : { urlSecretRef: hide(key, address) },
  });
  const connectionRef = { name: `${name}-${'kind' in destination ? 'copy' : 'lake'}` };
  const out = (): [connection: object, destination: object] => {
    if ('kind' in destination) return [connectionTo(destination, 'copy-url'), { database: { connectionRef } }];
    if ('format' in destination) {
      const { format, place } = destination;
      return [place, format === 'Iceberg' ? { iceberg: { connectionRef } } : { files: { connectionRef, format } }];
    }
    const logicalId = choices.logicalId ?? `lid://sluice.${name}.main`;
    return [
      { infor: { ionApiSecretRef: hide('ionapi', destination.ionApi.trim()), logicalId } },
      { infor: { connectionRef } },
    ];
  };
  const from = connectionTo(database, 'url');
  const [to, written] = out();

  const resources = [
    resource('DataPublisher', name, { microBatching: { maxDelay: '10m', minMessageSize: '5M' } }),
    resource('IngestionConnection', name, from),
    resource('IngestionConnection', connectionRef.name, to),
    resource('PublicationFlow', name, {
      publisherRef: { name },
      source: { database: { connectionRef: { name }, capture: captureOf(choices), tables } },
      destination: written,
    }),
  ];
  const metadata = { name, namespace, labels: { 'sluice.dev/use': 'true' } };
  return {
    resources,
    secret: Object.keys(stringData).length > 0 ? { apiVersion: 'v1', kind: 'Secret', metadata, stringData } : undefined,
  };
}

// Kubernetes reads YAML 1.1, in which a table called `on` or `no` needs quotes.
const YAML_OPTIONS = { compat: 'yaml-1.1', lineWidth: 0, aliasDuplicateObjects: false } as const;

function yamlOf(resources: object[], refused: Draft['refused']): string {
  const documents = resources.map((resource) => new Document(resource, YAML_OPTIONS));
  const tables = documents.at(-1)!.getIn(['spec', 'source', 'database', 'tables']) as YAMLSeq;
  tables.comment = refused.map(({ message }) => ` Left out: ${message.replaceAll(/[\s\p{Cc}]+/gu, ' ')}`).join('\n');
  return documents.map((document) => document.toString(YAML_OPTIONS)).join('---\n');
}
