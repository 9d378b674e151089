import type { PublicationFlow } from '../../../../crds/index.js';
import type { InforSpec } from '../client/tenant.js';

type Written = NonNullable<PublicationFlow['spec']['destination']['infor']>;
export type InforDestinationSpec = Written & Required<Pick<Written, 'changes'>>;

type Routes = Record<'batch' | 'streaming' | 'messaging', boolean>;

/** Fills in `changes`. As in LN, they go through IMS when micro-batching is off. */
export function completed(spec: Written, microBatching = true): InforDestinationSpec {
  return { ...spec, changes: spec.changes ?? (microBatching ? spec.initialLoad : 'IonMessaging') };
}

/** The services that a flow's records may take. */
export function routesOf({ initialLoad, changes, streaming }: InforDestinationSpec, connection: InforSpec): Routes {
  return {
    batch: initialLoad === 'DataLakeIngestion',
    streaming: changes === 'DataLakeIngestion' && streaming !== 'Never' && !!connection.streamingIngestion,
    messaging: changes === 'IonMessaging',
  };
}
