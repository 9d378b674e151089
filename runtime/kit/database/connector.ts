import type { ConnectionSpec } from '../../../crds/index.js';
import { type ConnectionType, type Connector, kindOf } from '../../model/connector.js';
import type { ConnectionKind, FlowContext, Resolver } from '../../model/context.js';
import type { CaptureKind, FootprintPlace, Footprints } from '../../model/footprint.js';
import type { Json } from '../../model/schema.js';
import type { Source } from '../../model/source.js';
import type { Database } from '../tables/dialect.js';
import type { CompareDialect } from './compare.js';

/** One way of capturing changes in one kind of database. */
export interface CaptureType {
  footprintName(flowId: string): string;
  /** SQL that removes the flow's footprint. Absent for a capture that leaves none. */
  removal?(flowId: string): string;
  /** For one that leaves none: whether a checkpoint is its own. A removed flow's connection may be gone too. */
  wrote?(checkpoint: Json): boolean;
  open(spec: ConnectionSpec, context: FlowContext): Promise<Source>;
  footprints(spec: ConnectionSpec, resolver: Resolver): Promise<Footprints>;
}

export interface DatabaseType extends ConnectionType {
  captures: Partial<Record<CaptureKind, CaptureType>>;
  compare(spec: ConnectionSpec, resolver: Resolver): Promise<CompareDialect>;
  destination(spec: ConnectionSpec, resolver: Resolver, schema?: string): Promise<Database>;
}

/** The `database` source and destination. The kind of their connection decides which of these types serves them. */
export function databases(types: Partial<Record<ConnectionKind, DatabaseType>>): Connector {
  const kinds = Object.keys(types) as ConnectionKind[];
  const kindsWith = (capture: CaptureKind): ConnectionKind[] => kinds.filter((kind) => types[kind]!.captures[capture]);
  const captureAt = (resolver: Resolver, { capture, connectionRef }: FootprintPlace): [CaptureType, ConnectionSpec] => {
    const spec = resolver.connection(connectionRef, ...kindsWith(capture));
    return [types[kindOf(spec)]!.captures[capture]!, spec];
  };
  return {
    connections: types,
    sources: {
      database: {
        connections: kinds,
        traits: ({ capture, connectionRef, maxBacklog, ...choice }) => ({
          kind: capture,
          replay: 'Loader',
          choice,
          ...(capture === 'Compare' ? { compares: true } : { footprint: { capture, connectionRef, maxBacklog } }),
          shape: choice.excludeColumnTypes?.toSorted(),
        }),
        validate: ({ capture, publication }, { connection }) =>
          connection && capture !== 'Compare' && !kindsWith(capture).includes(connection)
            ? ['capture', `${connection} needs capture: Triggers, which adds triggers to its tables`]
            : connection === 'mysql' && publication !== undefined
              ? ['publication', 'only PostgreSQL has publications']
              : undefined,
        async open(context) {
          const { capture, connectionRef } = context.flow.spec.source.database!;
          if (capture === 'Compare') {
            const spec = context.connection(connectionRef, ...kinds);
            const { openCompareSource } = await import('./compare.js');
            return openCompareSource(context, await types[kindOf(spec)]!.compare(spec, context));
          }
          const [type, spec] = captureAt(context, { capture, connectionRef });
          return type.open(spec, context);
        },
      },
    },
    destinations: {
      database: {
        connections: kinds,
        traits: () => ({ readsBack: true, updatesInPlace: true }),
        open: async (context) =>
          (await import('../tables/destination.js')).openDatabase(context, (connectionRef, schema) => {
            const spec = context.connection(connectionRef, ...kinds);
            return types[kindOf(spec)]!.destination(spec, context, schema);
          }),
      },
    },
    footprints: {
      nameOf: (flowId, capture) => types[kindsWith(capture)[0]!]!.captures[capture]!.footprintName(flowId),
      capturesIn: (kind) =>
        Object.entries(types[kind]?.captures ?? {}).flatMap(([capture, type]) =>
          type.removal ? (capture as CaptureKind) : [],
        ),
      leavesNone: (capture, checkpoint) =>
        kindsWith(capture).some((kind) => types[kind]!.captures[capture]!.wrote?.(checkpoint)),
      removals: (flowId, capture) =>
        kindsWith(capture).flatMap((kind): [ConnectionKind, string][] => {
          const sql = types[kind]!.captures[capture]!.removal?.(flowId);
          return sql === undefined ? [] : [[kind, sql]];
        }),
      async using(resolver, place, work) {
        const [type, spec] = captureAt(resolver, place);
        const footprints = await type.footprints(spec, resolver);
        return work(footprints).finally(() => footprints.close());
      },
    },
  };
}

/** A database's URL without its credentials and settings. */
export function placeInUrl(url: string | undefined): unknown {
  return [url?.replace(/\/\/.*@|\?.*/gs, ''), url?.match(/(?<=[?&])(host|port|dbname)=[^&]*/g)];
}
