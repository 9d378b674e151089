import type { ConnectionSpec } from '../../crds/index.js';
import { connectors } from '../../runtime/connectors/index.js';
import { kindOf } from '../../runtime/model/connector.js';
import type { FootprintPlace } from '../../runtime/model/footprint.js';
import type { FlowReport } from '../../runtime/model/status.js';
import type { Notice } from '../kube/events.js';
import type { Secret, Stored } from '../kube/objects.js';
import { publisherOf } from '../kube/resources.js';
import { leftoverIn } from './leftovers.js';
import type { Access } from './source.js';

type Flow = Stored<'PublicationFlow'>;

export function undelivered(flow: Flow, report: FlowReport | undefined): Notice[] {
  // What a flow has put into a topic counts as its outbox too, and is delivered.
  const { bytes, pendingMessages, errorMessages } = report?.outbox ?? {};
  const isDone = report?.phase === 'Deleted' && pendingMessages === 0 && errorMessages === 0;
  if (bytes === 0 || isDone) return [];
  const what = report ? `${bytes} bytes of its records are` : 'Any records that it had staged are';
  const message = `Flow ${idOf(flow.metadata)} ended before a pod could finish. ${what} left undelivered in the store of DataPublisher ${publisherOf(flow)}. While that store lasts, a new flow of the same name delivers them.`;
  return [{ type: 'Warning', reason: 'NotDrained', message }];
}

/** Where a flow may add something to a database. The flow need not be valid. */
export function footprintOf({ spec }: Pick<Flow, 'spec'>): FootprintPlace | undefined {
  if (!spec.source.database) return undefined;
  const { capture = 'Log', connectionRef } = spec.source.database;
  return capture === 'Compare' ? undefined : { capture, connectionRef };
}

/** That depends on the kind of database. Without the flow's connection, it is taken to have added something. */
export function hasFootprint({ flow, references }: Access): boolean {
  const place = footprintOf(flow);
  if (!place) return false;
  const spec = references.connections.get(place.connectionRef.name)?.spec;
  return !spec || connectors.footprints.capturesIn(kindOf(spec as ConnectionSpec)).includes(place.capture);
}

export function leftBehind({ metadata, spec }: Flow, record: Secret): Notice {
  const id = idOf(metadata);
  const { capture } = footprintOf({ spec })!;
  const { publication } = spec.source.database!;
  const name = connectors.footprints.nameOf(id, capture);
  const { cause, connection } = leftoverIn(record);
  const slot = `the replication slot ${name}_*`;
  const ofLog = publication ? slot : `${slot} and the publication ${name}`;
  const what = capture === 'Triggers' ? `the triggers and tables ${name}_*` : ofLog;
  const why = {
    Retained: 'as its deletionPolicy is Retain',
    Abandoned: 'as it was abandoned',
    Unreachable: 'and the operator tries to remove them for another hour',
  }[cause];
  const secret = `kubectl -n ${record.metadata.namespace} get secret ${record.metadata.name}`;
  const message = [
    `Flow ${id} left ${what} in the database of IngestionConnection ${connection}, ${why}.`,
    'Until a flow reads them or they are removed, they make its disk fill.',
    `Remove them with: kubectl sluice -n ${metadata.namespace} orphans --drop ${name}`,
    `With no publisher left, this prints the SQL: ${secret} -o jsonpath='{.metadata.annotations.sluice\\.dev/removal}'`,
  ].join('\n');
  return cause === 'Retained'
    ? { type: 'Normal', reason: 'Retained', message }
    : { type: 'Warning', reason: 'LeftBehind', message };
}

export function removalSql({ flow, references }: Access): string {
  const { capture, connectionRef } = footprintOf(flow)!;
  const spec = references.connections.get(connectionRef.name)?.spec;
  const removals = connectors.footprints.removals(idOf(flow.metadata), capture);
  return (removals.find(([kind]) => spec?.[kind]) ?? removals[0]!)[1];
}

function idOf({ namespace, name }: Flow['metadata']): string {
  return `${namespace}/${name}`;
}
