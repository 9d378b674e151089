import { dataPublisher, type PublicationFlow } from '../../crds/index.js';
import { problemOf } from '../../runtime/errors.js';
import { flowContext } from '../../runtime/plan/context.js';
import { manifestsOf } from '../../runtime/plan/manifests.js';
import { planOf } from '../../runtime/plan/plan.js';
import { dropSource } from '../../runtime/sources/open.js';
import { publicationOf } from '../../runtime/sources/postgres/log/names.js';
import { prefixOf } from '../../runtime/sources/triggers/names.js';
import type { FlowReport } from '../../runtime/status.js';
import { keptShelf } from '../children/kept.js';
import { liveShelf, References } from '../children/references.js';
import { announce, type Notice } from '../kube/events.js';
import { typeOf } from '../kube/kinds.js';
import type { Stored } from '../kube/objects.js';
import type { Pass } from '../queue.js';
import { check, isHeld, msSinceDeletion, setHeld } from '../resources.js';
import { isStaffed, podsOf, reportsOf, type Scope } from '../scope.js';
import { flowFields, reportOn } from '../status/flow.js';
import { writeStatus } from '../status/write.js';

const ABANDON = 'sluice.dev/abandon';
const DROP_DEADLINE_MS = 30_000;
const RETRY_MS = 5000;

type Flow = Stored<'PublicationFlow'>;

/** Lets a deleted flow go once a pod has cleaned up after it, or else we have, or else its time is up. */
export async function finalizeFlow(scope: Scope, namespace: string, name: string): Promise<Pass> {
  const flow = scope.caches.PublicationFlow.get(namespace, name);
  if (!flow?.metadata.deletionTimestamp || !isHeld(flow)) return undefined;
  const publisher = flow.spec.publisherRef.name;
  const report = reportOn(flow, reportsOf(scope, namespace, publisher) ?? []);
  if (report?.phase === 'Deleted') return release(scope, flow, cleanedByPod(flow, report));

  const { resource } = check(flow);
  if (!resource || flow.metadata.annotations?.[ABANDON] === 'true') {
    return release(scope, flow, [...undelivered(flow, report), ...leftInSource(flow)]);
  }

  const overdue = msSinceDeletion(flow) > scope.settings.finalizerTimeoutMs;
  // A pod that is still ending may hold the slot.
  if (!overdue && (isStaffed(scope, namespace, publisher) || podsOf(scope, namespace, publisher).length > 0)) {
    return wait(
      scope,
      flow,
      report,
      report?.problem?.message ?? `Waiting for DataPublisher ${publisher} to deliver and clean up.`,
    );
  }

  try {
    if (leftInSource(flow).length > 0) await drop(scope, resource);
  } catch (error) {
    // The cause goes to the operator's log only: it would tell the flow's author about the operator's network.
    const { reason, message, stalled } = problemOf(error);
    scope.log.warn({ namespace, name, reason }, `The source could not be cleaned up: ${message}`);
    if (!stalled && !overdue)
      return wait(scope, flow, report, 'The operator cannot clean up the source, and keeps trying.');
    return release(scope, flow, [...undelivered(flow, report), ...leftInSource(flow)]);
  }
  return release(scope, flow, undelivered(flow, report));
}

async function wait(scope: Scope, flow: Flow, report: FlowReport | undefined, why: string): Promise<Pass> {
  const { namespace, name } = flow.metadata;
  const message = `${why} To give up now: kubectl -n ${namespace} annotate publicationflow ${name} ${ABANDON}=true`;
  const fields = { ...(report ? flowFields(report) : flow.status), phase: 'Deleting' };
  await writeStatus(scope, flow, { verdict: { state: 'Progressing', reason: 'Deleting', message }, fields });
  return { againInMs: RETRY_MS };
}

async function release(scope: Scope, flow: Flow, notices: Notice[]): Promise<Pass> {
  const said =
    notices.length > 0 ? notices : [{ type: 'Normal', reason: 'Deleted', message: 'The flow is cleaned up.' } as const];
  for (const notice of said) await announce(scope, flow, notice);
  await setHeld(scope.api, flow, false, scope.caches.PublicationFlow);
  return undefined;
}

/** The only time that the operator dials a connection. No path is allowed, so it opens none of its own files. */
async function drop(scope: Scope, flow: PublicationFlow): Promise<void> {
  const { namespace } = flow.metadata;
  const references = new References(namespace);
  references.add(flow.spec.source, liveShelf(scope.caches, namespace), keptShelf(scope, namespace));
  const publisher = dataPublisher.parse({
    ...typeOf('DataPublisher'),
    metadata: { namespace, ...flow.spec.publisherRef },
  });
  const documents = references.manifests.map((value) => ({
    value,
    faultAt: (_: unknown, cause: string) => ({ file: value.metadata.name, cause }),
  }));
  const plan = planOf(publisher, manifestsOf(documents));

  const context = flowContext(plan, flow, { log: scope.log, allowedPaths: [] });
  await dropSource(context, AbortSignal.timeout(DROP_DEADLINE_MS));
}

function cleanedByPod(flow: Flow, { problem }: FlowReport): Notice[] {
  return problem ? [{ type: 'Warning', reason: problem.reason, message: problem.message }, ...leftInSource(flow)] : [];
}

function undelivered({ metadata, spec }: Flow, report: FlowReport | undefined): Notice[] {
  if (report?.outbox.bytes === 0) return [];
  const what = report ? `${report.outbox.bytes} bytes of its records are` : 'Any records that it had staged are';
  const message = `Flow ${metadata.namespace}/${metadata.name} ended before a pod could finish. ${what} left undelivered in the store of DataPublisher ${spec.publisherRef.name}.`;
  return [{ type: 'Warning', reason: 'NotDrained', message }];
}

function leftInSource({ metadata, spec }: Flow): Notice[] {
  const { database } = spec.source;
  if (!database || spec.deletionPolicy === 'Retain') return [];
  const id = `${metadata.namespace}/${metadata.name}`;
  const what =
    database.capture === 'Triggers'
      ? `the triggers and tables ${prefixOf(id)}_*`
      : `the replication slot ${publicationOf(id)}_* and the publication ${publicationOf(id)}`;
  const message = `Flow ${id} left ${what} in the database of IngestionConnection ${database.connectionRef.name}. Remove them with: sluice drop ${metadata.name} -f MANIFESTS --state DIR`;
  return [{ type: 'Warning', reason: 'LeftBehind', message }];
}
