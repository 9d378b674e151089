import { isDeepStrictEqual } from 'node:util';
import type { Kind } from '../../crds/index.js';
import type { Condition } from '../../crds/status.js';
import type { Cache } from '../kube/cache.js';
import { announce } from '../kube/events.js';
import { pathTo } from '../kube/kinds.js';
import type { Stored } from '../kube/objects.js';
import type { Pass } from '../kube/queue.js';
import type { Scope } from '../kube/scope.js';
import { conditionOf, conditionsOf, type Finding, type Verdict } from './conditions.js';

/** Lag and progress change all the time. By themselves they are worth a write only this often. */
const PROGRESS_INTERVAL_MS = 15_000;

/** Most new resources are ready within this time, and then need only one write. */
const FIRST_WORD_MS = 15_000;

const writtenAt = new WeakMap<Stored, number>();

export interface Assessment<K extends Kind> {
  verdict: Verdict;
  findings?: Finding[];
  fields?: Stored<K>['status'];
}

interface Headline {
  conditions?: Condition[];
  handled?: Record<string, string>;
  phase?: string;
  replicas?: number;
  orphans?: unknown[];
  publisher?: string;
  move?: unknown;
}

/** Writes status if it has changed, and announces what someone would want to hear of. */
export async function writeStatus<K extends Kind>(
  scope: Scope,
  stored: Stored<K>,
  { verdict, findings, fields }: Assessment<K>,
): Promise<Pass> {
  const { generation: observedGeneration, uid } = stored.metadata;
  const conditions = conditionsOf(stored, verdict, findings);
  const status = JSON.parse(JSON.stringify({ ...fields, observedGeneration, conditions })) as Headline;
  const before: Headline = stored.status ?? {};
  if (isDeepStrictEqual(status, before)) return undefined;

  const youthMs = Date.parse(stored.metadata.creationTimestamp!) + FIRST_WORD_MS - Date.now();
  const isQuiet = !before.conditions && stored.kind !== 'DataPublisher' && !stored.metadata.deletionTimestamp;
  if (isQuiet && verdict.state === 'Progressing' && youthMs > 0) return { againInMs: youthMs };

  const againInMs = (writtenAt.get(stored) ?? -Infinity) + PROGRESS_INTERVAL_MS - performance.now();
  if (againInMs > 0 && isDeepStrictEqual(headline(status), headline(before))) return { againInMs };

  const written = await scope.api.call<Stored<K>>('PATCH', `${pathTo(stored)}/status`, {
    headers: { 'content-type': 'application/json-patch+json' },
    body: [
      { op: 'test', path: '/metadata/uid', value: uid },
      // A move must not be completed after the spec has called it off.
      ...(before.move ? [{ op: 'test', path: '/metadata/generation', value: observedGeneration }] : []),
      { op: 'add', path: '/status', value: status },
    ],
  });
  const cache = scope.caches[stored.kind] as unknown as Cache<Stored<K>>;
  writtenAt.set(cache.wrote(written), performance.now());

  const { state, reason, message } = verdict;
  if (isNews(stored, verdict)) {
    await announce(scope, stored, { type: state === 'Ready' ? 'Normal' : 'Warning', reason, message });
  }
  for (const [action, token] of Object.entries(status.handled ?? {})) {
    if (before.handled?.[action] === token) continue;
    await announce(scope, stored, {
      type: 'Normal',
      reason: 'Handled',
      message: `Took up ${action} request ${token}.`,
    });
  }
  return undefined;
}

/** A problem is, and so is becoming ready, but for a connection that simply passes its first check. */
function isNews(stored: Stored, { state, reason }: Verdict): boolean {
  const before = conditionOf(stored, 'Ready')?.reason;
  if (before === reason || state === 'Progressing' || state === 'Unknown') return false;
  return state !== 'Ready' || stored.kind !== 'IngestionConnection' || before !== undefined;
}

function headline({ conditions = [], handled, phase, replicas, orphans, publisher, move }: Headline): unknown {
  return [
    conditions.map(({ message: _message, ...rest }) => rest),
    handled,
    phase,
    replicas,
    orphans?.length,
    publisher,
    move,
  ];
}
