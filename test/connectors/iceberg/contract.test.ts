import { destinationContract } from '../destination-contract.js';
import { catalogPlace, folderPlace } from './places.js';

const ALL = { guardsObjects: true, readsBack: true };

destinationContract('Iceberg in a directory', { ...ALL, place: () => folderPlace() });
destinationContract('Iceberg that rewrites files', { ...ALL, place: () => folderPlace({ deletes: 'Rewrite' }) });
destinationContract('Iceberg with a REST catalog', {
  ...ALL,
  place: () => catalogPlace(),
  network: { http: true, commit: /^POST \S+\/tables\// },
});
