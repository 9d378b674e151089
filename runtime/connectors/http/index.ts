import { bytes, type ConnectionSpec } from '../../../crds/index.js';
import type { HttpClient } from '../../kit/http/client.js';
import { type Connector, kindOf } from '../../model/connector.js';
import type { ConnectionKind, FlowContext, Resolver } from '../../model/context.js';
import { MAX_RECORD_BYTES } from '../../model/limits.js';

type OpenClient = (spec: ConnectionSpec, resolver: Resolver) => Promise<HttpClient>;

/** The `http` connection, source and destination. Other kinds of connection may lead to applications too. */
export function http(gateways: Partial<Record<ConnectionKind, OpenClient>>): Connector {
  const clients: typeof gateways = {
    http: async (...args) => (await import('./connection.js')).clientOf(...args),
    ...gateways,
  };
  const connections = Object.keys(clients) as ConnectionKind[];
  const clientFor = (
    context: FlowContext,
    { connectionRef }: { connectionRef: { name: string } },
  ): Promise<HttpClient> => {
    const spec = context.connection(connectionRef, ...connections);
    return clients[kindOf(spec)]!(spec, context);
  };
  return {
    connections: {
      http: {
        service: 'Application',
        check: async (...args) => (await import('./connection.js')).check(...args),
      },
    },
    sources: {
      http: {
        connections,
        traits: ({ objects }) => ({
          kind: 'http',
          replay: 'Loader',
          compares: true,
          objects: objects.map(({ name }) => name),
        }),
        validate: ({ maxReplySize }) =>
          bytes(maxReplySize) > MAX_RECORD_BYTES ? ['maxReplySize', 'must be at most 64Mi'] : undefined,
        open: async (context) =>
          (await import('./source/index.js')).openHttpSource(
            context,
            await clientFor(context, context.flow.spec.source.http!),
          ),
      },
    },
    destinations: {
      http: {
        connections,
        traits: () => ({}),
        open: async (context) =>
          (await import('./destination/index.js')).openHttpDestination(
            context,
            await clientFor(context, context.flow.spec.destination.http!),
          ),
      },
    },
  };
}
