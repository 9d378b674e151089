import type { Connector } from '../../model/connector.js';
import { documentsAmong } from '../../model/documents.js';

export const files: Connector = {
  connections: {
    files: {
      service: 'Directory',
      check: async (spec, resolver) =>
        (await import('../../kit/object-stores/directory.js')).checkFolder(resolver.path(spec.files!.path)),
    },
    s3: {
      service: 'Bucket',
      check: async (spec, resolver, signal) =>
        (await import('../../kit/object-stores/s3.js')).check(spec, resolver, signal),
    },
  },
  sources: {
    files: {
      connections: ['files', 's3'],
      traits: ({ objects }) => ({
        kind: 'files',
        replay: 'Itself',
        compares: objects.some(({ mode }) => mode === 'Replace'),
        objects: objects.map(({ name }) => name),
        documents: documentsAmong(objects),
        beyondErasure: 'Remove the rows from the source files too, or a reload brings them back.',
      }),
      open: async (context) => (await import('./source/index.js')).openFiles(context),
    },
  },
  destinations: {
    files: {
      connections: ['files', 's3'],
      traits: ({ format, escapeFormulas }) => ({
        readsBack: true,
        takesDocuments: true,
        shape: escapeFormulas && format === 'Csv' ? [format, 'escaped'] : format,
      }),
      open: async (context) => (await import('./documents.js')).openFilesAndDocuments(context),
    },
  },
};
