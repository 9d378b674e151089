import type { Connector } from '../../model/connector.js';

export const iceberg: Connector = {
  connections: {
    icebergCatalog: {
      service: 'IcebergCatalog',
      check: async (spec, resolver, signal) =>
        (await import('./catalogs/rest-client.js')).check(spec.icebergCatalog!, resolver, signal),
    },
  },
  destinations: {
    iceberg: {
      connections: ['files', 's3'],
      traits: () => ({ readsBack: true, updatesInPlace: true, keepsSnapshots: true }),
      open: async (context) => (await import('./destination.js')).openIceberg(context),
    },
  },
};
