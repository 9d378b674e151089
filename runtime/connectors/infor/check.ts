import { isDeepStrictEqual } from 'node:util';
import type { ConnectionSpec, PublicationFlow } from '../../../crds/index.js';
import type { Use } from '../../model/connector.js';
import type { Resolver } from '../../model/context.js';
import { problemOf, Transient } from '../../model/errors.js';
import type { ServiceCheck } from '../../model/status.js';
import { type InforSpec, Tenant } from './client/tenant.js';
import { completed, routesOf } from './destination/routes.js';

const SERVICES = {
  Catalog: (tenant: Tenant) => tenant.catalog(),
  BatchIngestion: (tenant: Tenant) => tenant.batchIngestion(),
  StreamingIngestion: (tenant: Tenant) => tenant.streamingIngestion(),
  Messaging: (tenant: Tenant) => tenant.messaging(),
  DataLake: (tenant: Tenant) => tenant.retrieval(),
  DataLakeV1: (tenant: Tenant) => tenant.retrieval(1),
  Compass: (tenant: Tenant) => tenant.compass(),
  // The gateway has no call of its own, so getting a token must do.
  Gateway: (tenant: Tenant) => {
    const { credentials, url } = tenant.gateway().endpoint;
    return { check: (signal: AbortSignal) => credentials.authorization('GET', url, signal) };
  },
};
type ServiceName = keyof typeof SERVICES;

/** Calls each service that the flows use. If none is used, calls each that the connection is set up for. */
export function check(
  { infor }: ConnectionSpec,
  resolver: Resolver,
  signal: AbortSignal,
  { flows, unbatched = [], isRoutine }: Use,
): Promise<ServiceCheck[]> {
  const asked = new Tenant(infor!, resolver);
  const tenant = isRoutine ? asked.routine() : asked;
  const used = flows.flatMap((flow) => usedBy(flow, !unbatched.includes(flow), tenant.spec, resolver));
  const services = new Set(used.length > 0 ? used : setUp(tenant.spec));
  return Promise.all(
    [...services].map(async (service) => {
      try {
        const client = SERVICES[service](tenant);
        if (!isRoutine) tenant.tryAgain();
        await client.check(signal);
        return { service };
      } catch (error) {
        return { service, problem: problemOf(signal.aborted ? unanswered(service) : error) };
      }
    }),
  );
}

const unanswered = (service: string): Error => new Transient('Timeout', `${service} did not answer in time.`);

const chosen = (choice: Partial<Record<ServiceName, unknown>>): ServiceName[] =>
  (Object.keys(choice) as ServiceName[]).filter((service) => choice[service]);

function usedBy(flow: PublicationFlow, microBatching: boolean, spec: InforSpec, resolver: Resolver): ServiceName[] {
  const { source, destination } = flow.spec;
  // A flow from one tenant to another uses two connections, and only the side that uses this one counts.
  const isOneSided = !(source.dataLake ?? source.http) || !(destination.infor ?? destination.http);
  const isHere = (ref: { name: string }): boolean =>
    isOneSided || isDeepStrictEqual(resolver.connection(ref, 'infor', 'http').infor, spec);
  const writing = destination.infor && isHere(destination.infor.connectionRef) ? destination.infor : undefined;
  const routes = writing && routesOf(completed(writing, microBatching), spec);
  const reading = source.dataLake && isHere(source.dataLake.connectionRef) ? source.dataLake.function : undefined;
  return chosen({
    Catalog: writing ?? (reading && reading !== 'query'),
    BatchIngestion: routes?.batch,
    StreamingIngestion: routes?.streaming,
    Messaging: routes?.messaging,
    DataLake: reading === 'queryAll' || reading === 'queryAllCsv',
    DataLakeV1: reading === 'queryAllOld',
    Compass: reading === 'query',
    Gateway: [source.http, destination.http].some((side) => side && isHere(side.connectionRef)),
  });
}

function setUp(spec: InforSpec): ServiceName[] {
  return chosen({
    Catalog: spec.catalog ?? spec.ionApiSecretRef,
    BatchIngestion: spec.batchIngestion ?? (spec.ionApiSecretRef && !spec.messaging),
    StreamingIngestion: spec.streamingIngestion,
    Messaging: spec.messaging,
  });
}
