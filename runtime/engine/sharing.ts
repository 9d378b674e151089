import { millis, type PublicationFlow } from '../../crds/index.js';
import type { Prepared, Writer } from '../model/destination.js';
import { digest } from '../model/digest.js';
import { Stalled } from '../model/errors.js';
import type { ObjectSchema } from '../model/schema.js';
import type { SourceTable } from '../model/source.js';
import { transformsOf } from '../model/transforms.js';
import { abortable } from '../model/waiting.js';
import { recall, remember } from '../store/flows.js';
import { formerStores } from '../store/moves.js';
import { claimKey } from '../store/notes.js';
import { claimObjects, type OriginRow, writersOf } from '../store/origins.js';
import { addNotices, readRemains } from '../store/remains.js';
import { type Db, parsed, type TableRow } from '../store/rows.js';
import { shapeOf } from '../store/tables.js';
import type { Flow } from './flow.js';
import { showSuccession } from './store-loss.js';

/** Another flow whose rows are in the same object. */
export interface CoWriter {
  name: string;
  sameOrigin: boolean;
  /** It no longer writes to the object. */
  gone: boolean;
}

/** How long a flow writes before it looks at a claim again, unless `periodicReset` is shorter. */
const CLAIM_MS = 30_000;

const LOCAL_SERVER = /^(\/|localhost:|127\.0\.0\.1:)/;

const originOf = ({ origin, server }: SourceTable): string => digest(origin, server);

function manifestOf({ pod }: Flow, name: string): PublicationFlow | undefined {
  return pod.plan.flows.find(({ metadata }) => metadata.name === name && !metadata.deletionTimestamp);
}

/** Claims the tables' objects for the flow. Returns the conflicts, by the object's name in lower case. */
export async function claimTables(flow: Flow, tables: SourceTable[]): Promise<Map<string, Stalled>> {
  const byObject = new Map(tables.map((table) => [table.object.toLowerCase(), table]));
  const claims = {
    flow: flow.name,
    address: digest((await flow.destination()).address),
    origins: new Map([...byObject].map(([object, table]) => [object, originOf(table)])),
    conflictWith: (other: OriginRow) => conflictWith(flow, byObject.get(other.object)!, other),
  };
  return flow.write((tx) => claimObjects(tx, claims));
}

function conflictWith(flow: Flow, table: SourceTable, other: OriginRow): Stalled | undefined {
  const { source, destination } = flow.traits;
  const rival = manifestOf(flow, other.flow);
  const conflict = (how: string, fix: string): Stalled =>
    new Stalled('ObjectConflict', `Flow ${other.flow} already fills the object ${table.object} ${how}. ${fix}`);
  if (!rival) return undefined;
  if (other.origin !== originOf(table))
    return destination.topic ? undefined : conflict('from another origin', 'Set another objectName.');
  // A change to a row that a filter leaves out is published as a delete, which would remove the other flow's row.
  const sameRows = (source.replay === 'Loader' || source.topic) && table.key.length > 0 && !table.constant;
  if (!sameRows || filtersOf(flow.manifest, table) === filtersOf(rival, table)) return undefined;
  return conflict('through another filter', 'Join the two filters in one flow, or set another objectName.');
}

function filtersOf({ spec }: PublicationFlow, { object }: SourceTable): string {
  return digest(transformsOf(object, spec.transforms).flatMap(({ filter }) => filter ?? []));
}

/** The other flows of this store that write to the table's object, or once did. */
export async function coWritersOf(db: Db, flow: Flow, table: SourceTable): Promise<CoWriter[]> {
  const rows = await writersOf(db, digest((await flow.destination()).address), table.object);
  return rows
    .filter((row) => row.flow !== flow.name)
    .map(({ flow: name, origin, former }) => ({
      name,
      sameOrigin: origin === originOf(table),
      gone: former === 1 || !manifestOf(flow, name),
    }));
}

/** The flows that published this table to its object, and no longer do. */
export async function predecessorsOf(db: Db, flow: Flow, table: SourceTable): Promise<string[]> {
  return (await coWritersOf(db, flow, table))
    .filter(({ gone, sameOrigin }) => gone && sameOrigin)
    .map(({ name }) => name);
}

export function flowIdOf({ manifest }: Flow, name: string): string {
  return `${manifest.metadata.namespace}/${name}`;
}

/** Describes the flow to the destination as a table's writer. `row` is undefined if the table is gone. */
export async function writerOf(
  flow: Flow,
  row: TableRow | undefined,
  table = parsed<SourceTable>(row?.definition),
): Promise<Writer> {
  const predecessors = table ? await predecessorsOf(flow.db, flow, table) : [];
  const remains = table && (await readRemains(flow.db, flow.name, table.object));
  return {
    flow: flow.context.flowId,
    store: flow.pod.store.id,
    formerStores: await formerStores.get(flow.db, flow.name),
    server: table && serverOf(flow, table),
    instance: table?.instance && digest(table.instance).slice(0, 10),
    movedFrom: flow.manifest.spec.movedFrom,
    replaces: predecessors.map((name) => flowIdOf(flow, name)),
    retired: remains?.columns.map(({ name }) => name),
    ...(table?.bringsVariations ? { shape: shapeOf(row!), revision: row!.revision } : { shape: '', revision: 0 }),
  };
}

export function claimLifetimeMs({ pod }: Flow): number {
  return Math.min(CLAIM_MS, millis(pod.plan.publisher.spec.periodicReset));
}

/** Prepares an object in the destination, and remembers that the flow has claimed it. */
export async function claimObject(
  flow: Flow,
  schema: ObjectSchema,
  writer: Writer | undefined,
  signal: AbortSignal,
): Promise<Prepared> {
  const destination = await flow.destination();
  const { object } = schema;
  const hasClaimed = (await recall(flow.db, flow.name, [claimKey(object)])).size > 0;
  const preparing = destination.prepare?.(schema, signal, writer && { ...writer, hasClaimed });
  const answer = await (preparing && abortable(preparing, signal));
  const prepared = answer ?? {};
  if (prepared.notices) await flow.write((tx) => addNotices(tx, flow.name, object, prepared.notices));
  if (hasClaimed || !writer) return prepared;
  // A destination without `send` lies in the store, where no other publisher can write.
  if (!answer && destination.send)
    flow.log.info({ object }, 'This destination holds no claim. Make sure that no other publisher fills the object');
  await flow.joint.write(async (tx) => {
    await remember(tx, flow.name, new Map([[claimKey(object), true]]));
    if (prepared.predecessor) await showSuccession(tx, flow, object, prepared.predecessor);
  });
  return prepared;
}

/** Names the server that holds a table's rows, in a way that every publisher reads alike. */
function serverOf({ manifest, traits, pod }: Flow, { server }: SourceTable): string {
  const { namespace } = manifest.metadata;
  const publisher = `${namespace}/${pod.plan.publisher.metadata.name}`;
  if (server === undefined) return traits.source.topic ? publisher : `${namespace}`;
  // In a cluster, each publisher has volumes and a loopback interface of its own.
  return pod.allowedPaths && LOCAL_SERVER.test(server) ? `${publisher}:${server}` : server;
}
