import type { Connector } from '../../model/connector.js';
import type { FlowContext } from '../../model/context.js';
import type { Destination } from '../../model/destination.js';
import { documentsAmong } from '../../model/documents.js';

const open = async (context: FlowContext): Promise<Destination> =>
  (await import('./destination.js')).openHubDestination(context);

export const hub: Connector = {
  sources: {
    topic: {
      traits: ({ name }) => ({ kind: 'topic', replay: 'OnReload', topic: name, bringsVariations: true }),
      open: async (context) => (await import('./topic-source.js')).openTopicSource(context),
    },
    rest: {
      traits: ({ objects, groupingTime }) => ({
        kind: 'rest',
        replay: 'Never',
        objects: objects.map(({ name }) => name),
        documents: documentsAmong(objects),
        groupingTime,
      }),
      open: async (context) => (await import('./rest-source.js')).openRestSource(context),
    },
  },
  destinations: {
    topic: { traits: ({ name }) => ({ topic: name, takesDocuments: true }), open },
    rest: { traits: ({ notifyUrl }) => ({ subscriber: { isNotified: notifyUrl !== undefined } }), open },
  },
};
