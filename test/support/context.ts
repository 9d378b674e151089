import { pino } from 'pino';
import type { FlowContext } from '../../runtime/context.js';
import { flowContext } from '../../runtime/plan/context.js';
import { planOfValues, type Plan } from '../../runtime/plan/plan.js';
import { flow, publisher } from './sluice.js';

/** Validates the manifests and fills in their defaults. A DataPublisher `main` is added if there is none. */
export function planFrom(manifests: object[]): Plan {
  return planOfValues(has(manifests, 'DataPublisher') ? manifests : [publisher(), ...manifests]);
}

/** The context of the first flow. Without one, it still resolves connections and Secrets. */
export function contextOf(manifests: object[]): FlowContext {
  const unused = flow('unused', { source: { topic: { name: 'in' } }, destination: { topic: { name: 'out' } } });
  const plan = planFrom(has(manifests, 'PublicationFlow') ? manifests : [...manifests, unused]);
  return flowContext(plan, plan.flows[0]!, { log: pino({ level: 'silent' }) });
}

function has(manifests: object[], kind: string) {
  return manifests.some((manifest) => 'kind' in manifest && manifest.kind === kind);
}
