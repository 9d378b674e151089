import { Cron } from 'croner';
import type { PublicationFlow } from '../../crds/index.js';
import { connectors } from '../connectors/index.js';
import { kindOf } from '../model/connector.js';
import { isMicroBatched } from '../model/plan.js';
import { type FieldPath, findReferences, referencesOf } from '../model/references.js';
import { expressionProblem } from '../transform/cel/compile.js';
import type { Fault } from './faults.js';
import { type Manifest, ofKind, type Resource } from './manifests.js';

export interface Findings {
  faults: Fault[];
  /** References to a kind of which no resource was given at all, as when Secrets are kept elsewhere. */
  warnings: Fault[];
}

type Find = <K extends Resource['kind']>(
  kind: K,
  name: string,
  path: FieldPath,
) => Extract<Resource, { kind: K }> | undefined;
type Blame = (path: FieldPath, cause: string) => void;

/** What no schema can tell: whether resources fit one another, and whether schedules and expressions parse. */
export function crossCheck(manifests: Manifest[]): Findings {
  const findings: Findings = { faults: [], warnings: [] };
  for (const manifest of manifests) {
    const { resource } = manifest;
    if (resource.kind === 'Secret') continue;
    const { namespace } = resource.metadata;
    const blame: Blame = (path, cause) => findings.faults.push(manifest.faultAt(['spec', ...path], cause));
    const find: Find = (kind, name, path) => {
      const given = ofKind(manifests, kind).map((each) => each.resource);
      const found = given.find(({ metadata }) => metadata.name === name && metadata.namespace === namespace);
      if (given.length === 0)
        findings.warnings.push(manifest.faultAt(['spec', ...path], `${kind} ${name} is not in these files`));
      else if (!found) blame(path, `there is no ${kind} ${name} in namespace ${namespace}`);
      return found;
    };

    for (const { path, name, key } of findReferences(resource.spec)) {
      const secret = key && find('Secret', name, path);
      if (secret && !Object.hasOwn({ ...secret.data, ...secret.stringData }, key)) {
        blame(path, `Secret ${name} has no key ${key}`);
      }
    }
    if (resource.kind === 'PublicationFlow') {
      checkSides(resource, find, blame);
      checkSchedules(resource, blame);
      checkExpressions(resource, blame);
    }
  }
  return findings;
}

function checkSides({ spec }: PublicationFlow, find: Find, blame: Blame): void {
  const sides = { source: connectors.source(spec.source), destination: connectors.destination(spec.destination) };
  const kinds = Object.entries(sides).map(([side, { field, connections: wanted = [] }]) => {
    const [name] = referencesOf(spec[side as keyof typeof sides]).connections;
    const path = [side, field, 'connectionRef'];
    const connection = name === undefined ? undefined : find('IngestionConnection', name, path);
    const kind = connection && kindOf(connection.spec);
    if (!kind || wanted.includes(kind)) return kind;
    blame(path, `IngestionConnection ${name} is ${kind}; name one that is ${wanted.join(' or ')}`);
    return undefined;
  });
  const catalogPath = ['destination', 'iceberg', 'catalogRef'];
  const catalogRef = spec.destination.iceberg?.catalogRef;
  const catalog = catalogRef && find('IngestionConnection', catalogRef.name, catalogPath);
  if (catalog && !catalog.spec.icebergCatalog)
    blame(
      catalogPath,
      `IngestionConnection ${catalogRef.name} is ${kindOf(catalog.spec)}; name one that is icebergCatalog`,
    );
  const publisher = find('DataPublisher', spec.publisherRef.name, ['publisherRef']);
  for (const [at, [side, type]] of Object.entries(sides).entries()) {
    const { topic } = type.traits;
    if (topic && publisher?.spec.topics.every(({ name }) => name !== topic))
      blame([side, 'topic'], `DataPublisher ${publisher.metadata.name} has no topic ${topic}; add it to spec.topics`);
    const fault = type.validate({ connection: kinds[at], microBatching: publisher && isMicroBatched(publisher, spec) });
    if (fault) blame([side, type.field, fault[0]], fault[1]);
  }
}

function checkSchedules({ spec }: PublicationFlow, blame: Blame): void {
  try {
    new Intl.DateTimeFormat('en', { timeZone: spec.timeZone }).format();
  } catch {
    blame(['timeZone'], 'must be an IANA time zone, such as Europe/Amsterdam');
  }
  for (const [path, schedule] of [
    [['schedule'], spec.schedule],
    [['verify', 'schedule'], spec.verify?.schedule],
  ] as const) {
    try {
      if (schedule && !['Manual', 'Never'].includes(schedule) && !new Cron(schedule).nextRun())
        blame(path, 'names a time that never comes');
    } catch (error) {
      blame(path, `not a cron expression: ${(error as Error).message.replace('CronPattern: ', '')}`);
    }
  }
}

function checkExpressions({ spec }: PublicationFlow, blame: Blame): void {
  const check = (path: FieldPath, expression: string, role: 'filter' | 'field'): void => {
    const problem = expressionProblem(expression, role);
    if (problem) blame(['transforms', ...path], `not valid CEL ${problem}`);
  };
  for (const [index, { filter, calculatedFields = {} }] of spec.transforms.entries()) {
    if (filter) check([index, 'filter'], filter, 'filter');
    for (const [name, expression] of Object.entries(calculatedFields))
      check([index, 'calculatedFields', name], expression, 'field');
  }
}
