import type { ConnectionSpec } from '../../../crds/index.js';
import type { HttpClient } from '../../kit/http/client.js';
import type { Connector } from '../../model/connector.js';
import { documentsAmong } from '../../model/documents.js';
import type { Resolver } from '../../model/context.js';
import { referencesOf } from '../../model/references.js';
import { completed } from './destination/routes.js';

export const infor: Connector = {
  connections: {
    infor: {
      service: 'Gateway',
      isRationed: true,
      check: async (...args) => (await import('./check.js')).check(...args),
      placeIn: (spec, secret) => referencesOf(spec).secrets.map(secret),
    },
  },
  sources: {
    dataLake: {
      connections: ['infor'],
      traits: ({ objects }) => ({
        kind: 'dataLake',
        replay: 'Itself',
        objects: objects.map(({ name }) => name),
        documents: documentsAmong(objects),
        bringsVariations: true,
      }),
      open: async (context) => (await import('./source/index.js')).openDataLake(context),
    },
  },
  destinations: {
    infor: {
      connections: ['infor'],
      traits(spec, microBatching) {
        const isDirect = completed(spec, microBatching).changes === 'DataLakeIngestion';
        return {
          takesDocuments: true,
          readsBack: isDirect,
          batchRecords: (resolver) =>
            isDirect && resolver.connection(spec.connectionRef, 'infor').infor!.streamingIngestion ? 2000 : undefined,
        };
      },
      validate: ({ changes }, { microBatching = true }) =>
        changes === 'DataLakeIngestion' && !microBatching
          ? ['changes', 'DataLakeIngestion needs micro-batching; enable it, or set changes: IonMessaging']
          : undefined,
      open: async (context) => (await import('./destination/index.js')).openInfor(context),
    },
  },
};

/** For the APIs of the applications behind a tenant's gateway. */
export async function inforGateway(spec: ConnectionSpec, resolver: Resolver): Promise<HttpClient> {
  return new (await import('./client/tenant.js')).Tenant(spec.infor!, resolver).gateway();
}
