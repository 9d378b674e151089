import { type DataPublisher, GROUP, type IngestionConnection, type PublicationFlow } from '../../crds/index.js';
import type { Connectors } from './connector.js';
import type { FlowTraits } from './traits.js';

/** The operator sets both on the DataPublisher of a plan that it renders: the plan's id, and the store's last mark. */
export const PLAN_ANNOTATION = `${GROUP}/plan`;
export const STORE_MARK_ANNOTATION = `${GROUP}/store-mark`;

/** What one publisher runs. All of it is in the publisher's namespace. */
export interface Plan {
  publisher: DataPublisher;
  flows: PublicationFlow[];
  connections: IngestionConnection[];
  /** Decoded values, by the Secret's name and then by key. */
  secrets: Record<string, Record<string, string>>;
  connectors: Connectors;
}

export function traitsOf(
  { connectors, publisher }: Pick<Plan, 'connectors'> & Partial<Plan>,
  { metadata: { name }, spec }: PublicationFlow,
): FlowTraits {
  return {
    name,
    source: connectors.source(spec.source).traits,
    destination: connectors.destination(spec.destination, publisher && isMicroBatched(publisher, spec)).traits,
  };
}

const traitsByPlan = new WeakMap<Plan, FlowTraits[]>();

export function traitsOfAll(plan: Plan): readonly FlowTraits[] {
  const all = traitsByPlan.get(plan) ?? plan.flows.map((flow) => traitsOf(plan, flow));
  traitsByPlan.set(plan, all);
  return all;
}

/** A flow's own setting, or else its publisher's. */
export function isMicroBatched(publisher: DataPublisher, { microBatching }: PublicationFlow['spec']): boolean {
  return microBatching?.enabled ?? publisher.spec.microBatching.enabled;
}
