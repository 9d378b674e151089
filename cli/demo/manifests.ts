import { stringify } from 'yaml';
import type { Lake } from '../../lake/index.js';
import { TABLES } from './erp.js';

/** The same resources that a cluster would be given. */
export function manifestsOf(databasePath: string, { ionapi, streamingUrl }: Lake): string {
  const resource = (kind: string, name: string, spec: object): object => ({
    apiVersion: 'sluice.dev/v1alpha1',
    kind,
    metadata: { name },
    spec,
  });
  const manifests = [
    resource('DataPublisher', 'main', { microBatching: { maxDelay: '1s' } }),
    resource('IngestionConnection', 'erp', { sqlite: { path: databasePath } }),
    resource('IngestionConnection', 'lake', {
      infor: {
        ionApiSecretRef: { name: 'lake', key: 'ionapi' },
        logicalId: 'lid://acme.erp.demo',
        streamingIngestion: { url: streamingUrl },
        visibilityDelay: '0s',
      },
    }),
    resource('PublicationFlow', 'erp', {
      publisherRef: { name: 'main' },
      source: {
        database: { connectionRef: { name: 'erp' }, capture: 'Triggers', tables: TABLES.map((name) => ({ name })) },
      },
      destination: { infor: { connectionRef: { name: 'lake' } } },
    }),
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'lake' }, stringData: { ionapi: JSON.stringify(ionapi) } },
  ];
  return manifests.map((manifest) => stringify(manifest)).join('---\n');
}
