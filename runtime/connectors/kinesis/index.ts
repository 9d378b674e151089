import type { Connector } from '../../model/connector.js';
import { propertiesProblem } from './properties.js';

export const kinesis: Connector = {
  connections: {
    kinesis: {
      service: 'Stream',
      check: async (spec, resolver, signal) => (await import('./stream.js')).check(spec, resolver, signal),
    },
  },
  destinations: {
    kinesis: {
      connections: ['kinesis'],
      traits: () => ({ takesDocuments: true }),
      validate({ properties }) {
        const problem = propertiesProblem(properties);
        return problem ? ['properties', problem] : undefined;
      },
      open: async (context) => (await import('./destination.js')).openKinesis(context),
    },
  },
};
