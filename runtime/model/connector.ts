import type { PostgresPool } from 'kysely';
import type { ConnectionSpec, PublicationFlow, SecretRef } from '../../crds/index.js';
import type { ConnectionKind, FlowContext, Resolver } from './context.js';
import type { Destination } from './destination.js';
import type { FootprintType } from './footprint.js';
import type { Source } from './source.js';
import type { ServiceCheck } from './status.js';
import type { DestinationTraits, SourceTraits } from './traits.js';

export type SourceSpec = PublicationFlow['spec']['source'];
export type DestinationSpec = PublicationFlow['spec']['destination'];

/** What a connector adds, each under its field in the manifests. Importing it must load no driver. */
export interface Connector {
  connections?: Partial<Record<ConnectionKind, ConnectionType>>;
  sources?: { [Field in keyof SourceSpec]: SideType<NonNullable<SourceSpec[Field]>, SourceTraits, Source> };
  destinations?: {
    [Field in keyof DestinationSpec]: SideType<NonNullable<DestinationSpec[Field]>, DestinationTraits, Destination>;
  };
  footprints?: FootprintType;
}

/** A kind of source or of destination. */
export interface SideType<Spec, Traits, Opened> {
  /** The kinds of connection that its `connectionRef` may name. */
  connections?: ConnectionKind[];
  traits(spec: Spec, microBatching?: boolean): Traits;
  /** Finds a mistake that the schema cannot. What the manifests do not tell is missing from `around`. */
  validate?(spec: Spec, around: { connection?: ConnectionKind; microBatching?: boolean }): FieldFault | undefined;
  /** Dials nothing. */
  open(context: FlowContext): Promise<Opened>;
}

export type FieldFault = [field: string, cause: string];

export interface ConnectionType {
  /** How status names what is checked. */
  service: string;
  /** Its calls come out of an allowance, so it is checked less often. */
  isRationed?: boolean;
  /** Dials it, and throws what is wrong. One that has several services returns a result for each. */
  check(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal, use: Use): Promise<ServiceCheck[] | void>;
  /** What its Secrets say about where it leads. A digest of this is stored, so leave passwords out. */
  placeIn?(spec: ConnectionSpec, secret: (ref?: SecretRef) => string | undefined): unknown;
  /** For a database that can hold a shared store: sessions with these settings. */
  pool?(spec: ConnectionSpec, resolver: Resolver, settings: Record<string, string>): Promise<PostgresPool>;
}

/** The flows that name a connection, and whether any has it as its source. */
export interface Use {
  flows: PublicationFlow[];
  isRead: boolean;
  /** Those of the flows whose micro-batching is off. */
  unbatched?: PublicationFlow[];
  /** Nobody asked for this check, and nothing has changed since the last. */
  isRoutine?: boolean;
}

/** A source or destination type together with one flow's spec for it. */
export interface Side<Traits, Opened> extends Pick<SideType<never, Traits, Opened>, 'connections' | 'open'> {
  field: string;
  traits: Traits;
  validate(around: { connection?: ConnectionKind; microBatching?: boolean }): FieldFault | undefined;
}

/** Finds the connector for a part of a manifest. */
export class Connectors {
  readonly footprints: FootprintType;

  constructor(private readonly all: Connector[]) {
    this.footprints = all.find(({ footprints }) => footprints)!.footprints!;
  }

  connection(spec: ConnectionSpec): ConnectionType {
    return this.find('connections', kindOf(spec));
  }

  source(spec: SourceSpec): Side<SourceTraits, Source> {
    return this.side('sources', spec);
  }

  destination(spec: DestinationSpec, microBatching?: boolean): Side<DestinationTraits, Destination> {
    return this.side('destinations', spec, microBatching);
  }

  private side<Traits, Opened>(
    group: 'sources' | 'destinations',
    spec: object,
    microBatching?: boolean,
  ): Side<Traits, Opened> {
    const [[field, own]] = Object.entries(spec) as [[string, unknown]];
    const type = this.find<SideType<unknown, Traits, Opened>>(group, field);
    return {
      ...type,
      field,
      traits: type.traits(own, microBatching),
      validate: (around) => type.validate?.(own, around),
    };
  }

  private find<T>(group: 'connections' | 'sources' | 'destinations', field: string): T {
    return this.all.flatMap((connector) => (connector[group] as Record<string, T> | undefined)?.[field] ?? [])[0]!;
  }
}

export const kindOf = (spec: ConnectionSpec): ConnectionKind => Object.keys(spec)[0] as ConnectionKind;
