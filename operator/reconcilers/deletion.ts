import type { PublicationFlow } from '../../crds/index.js';
import { connectors } from '../../runtime/connectors/index.js';
import { dropSource } from '../../runtime/engine/footprint/former-source.js';
import { problemOf } from '../../runtime/model/errors.js';
import type { FlowReport } from '../../runtime/model/status.js';
import { hasOnlyCopy } from '../../runtime/model/traits.js';
import { applyChild } from '../children/apply.js';
import { keptShelf } from '../children/kept.js';
import { liveShelf } from '../children/references.js';
import { type Cause, recordOf } from '../cleanup/leftovers.js';
import { hasFootprint, leftBehind, removalSql, undelivered } from '../cleanup/notices.js';
import { isTerminating, lastKnownPublisher } from '../cleanup/recall.js';
import { type Access, accessTo, contextOf, DIAL_DEADLINE_MS } from '../cleanup/source.js';
import { announce, type Notice } from '../kube/events.js';
import type { Stored } from '../kube/objects.js';
import type { Pass } from '../kube/queue.js';
import { check, isHeld, msSinceDeletion, publisherOf, setHeld } from '../kube/resources.js';
import { podsOf, reportsOf, type Scope } from '../kube/scope.js';
import type { Verdict } from '../status/conditions.js';
import { flowFields, reportOn, unreportedFields } from '../status/flow.js';
import { writeStatus } from '../status/write.js';

const ABANDON = 'sluice.dev/abandon';
const RETRY_MS = 5000;

type Flow = Stored<'PublicationFlow'>;

/** Lets a deleted flow go once a pod has cleaned up after it, or else we have, or else its time is up. */
export async function finalizeFlow(scope: Scope, namespace: string, name: string): Promise<Pass> {
  const flow = scope.caches.PublicationFlow.get(namespace, name);
  if (!flow?.metadata.deletionTimestamp || !isHeld(flow)) return undefined;
  const report = reportOn(flow, reportsOf(scope, namespace, publisherOf(flow)) ?? []);
  const notices = undelivered(flow, report);
  if (report?.phase === 'Deleted') return release(scope, flow, notices);

  const isUncleaned = hasFootprint(accessOf(scope, flow)) && !report?.sourceCleaned;
  const { resource } = check(flow);
  if (!resource || flow.metadata.annotations?.[ABANDON] === 'true') {
    return release(scope, flow, notices, isUncleaned ? 'Abandoned' : undefined);
  }

  // Time that passed while no operator ran gave the pods no chance.
  const overdue = Math.min(msSinceDeletion(flow), performance.now()) > scope.settings.finalizerTimeoutMs;
  const waiting = await reasonToWait(scope, resource, publisherOf(flow), report, overdue);
  if (waiting) return wait(scope, flow, report, waiting);
  if (!isUncleaned || flow.spec.deletionPolicy === 'Retain') return release(scope, flow, notices);

  try {
    await dropSource(
      { connectors },
      contextOf(accessOf(scope, flow), scope.log),
      AbortSignal.timeout(DIAL_DEADLINE_MS),
    );
  } catch (error) {
    // The cause goes to the operator's log only: it would tell the flow's author about the operator's network.
    const { reason, message, stalled } = problemOf(error);
    scope.log.warn({ namespace, name, reason }, `The source could not be cleaned up: ${message}`);
    if (stalled || overdue) return release(scope, flow, notices, 'Unreachable');
    return wait(scope, flow, report, deleting('The operator cannot clean up the source, and keeps trying.'));
  }
  return release(scope, flow, notices);
}

async function reasonToWait(
  scope: Scope,
  { metadata: { namespace }, spec }: PublicationFlow,
  publisher: string,
  report: FlowReport | undefined,
  overdue: boolean,
): Promise<Verdict | undefined> {
  const isKnown = lastKnownPublisher(scope, namespace, publisher) !== undefined;
  const why = report?.problem?.message ?? `Waiting for DataPublisher ${publisher} to deliver and clean up.`;
  // A pod that is still ending may hold the slot.
  if (!overdue && podsOf(scope, namespace, publisher).length > 0) return deleting(why);
  if (await isTerminating(scope, namespace)) return undefined;
  if (!overdue && isKnown) return deleting(why);
  if (!hasOnlyCopy(connectors.source(spec.source).traits)) return undefined;

  const fix = isKnown ? why : `Create DataPublisher ${publisher} again.`;
  const message = `The flow stays until its rows are delivered, since its source cannot give them again. ${fix}`;
  return { state: 'Stalled', reason: 'Undelivered', message };
}

function deleting(message: string): Verdict {
  return { state: 'Progressing', reason: 'Deleting', message };
}

async function wait(scope: Scope, flow: Flow, report: FlowReport | undefined, verdict: Verdict): Promise<Pass> {
  const { namespace, name } = flow.metadata;
  const message = `${verdict.message} To give up now: kubectl -n ${namespace} annotate publicationflow ${name} ${ABANDON}=true`;
  const fields = report ? flowFields(report) : unreportedFields(flow);
  const { publisher, lastMove } = flow.status ?? {};
  await writeStatus(scope, flow, {
    verdict: { ...verdict, message },
    fields: { ...fields, publisher, lastMove, phase: 'Deleting' },
  });
  return { againInMs: RETRY_MS };
}

/** With `left`, the flow's footprint is still in its database. */
async function release(scope: Scope, flow: Flow, notices: Notice[], left?: Cause): Promise<Pass> {
  const cause = flow.spec.deletionPolicy === 'Retain' && hasFootprint(accessOf(scope, flow)) ? 'Retained' : left;
  const said = [...notices, ...(cause ? await recordLeftover(scope, flow, cause) : [])];
  if (said.length === 0) said.push({ type: 'Normal', reason: 'Deleted', message: 'The flow is cleaned up.' });
  for (const notice of said) await announce(scope, flow, { ...notice, isFinal: true });
  await setHeld(scope.api, flow, false, scope.caches.PublicationFlow);
  return undefined;
}

async function recordLeftover(scope: Scope, flow: Flow, cause: Cause): Promise<Notice[]> {
  const access = accessOf(scope, flow);
  const neverConnected = access.references.connections.size === 0 && !flow.status?.tables?.length;
  if (neverConnected) return [];
  const record = recordOf(access, cause, removalSql(access), scope.settings.namespace);
  await applyChild(scope.api, scope.leftovers, record);
  return [leftBehind(flow, record)];
}

function accessOf(scope: Scope, flow: Flow): Access {
  const { namespace, name } = flow.metadata;
  const kept = keptShelf(scope, namespace);
  return accessTo(flow, [liveShelf(scope.caches, namespace), kept], kept.tlsFiles()[name]);
}
