import type { FlowContext } from '../context.js';
import type { Destination } from '../destinations/destination.js';
import { Stalled } from '../errors.js';

/** Names that a subscriber's reply uses beside those of its objects. */
const REPLY_FIELDS = /^(response(Status|ExtraMessage|Type)|aggregatedEventId|statsSuccessRows)$/;

/** A topic or a REST subscriber. The engine stages into these directly, so there is nothing to send. */
export function openHubDestination(context: FlowContext): Destination {
  const { topic, rest } = context.flow.spec.destination;
  if (topic) context.assertTopic(topic.name);
  for (const ref of [rest?.tokenSecretRef, rest?.signingSecretRef]) if (ref) context.secret(ref);
  return {
    address: topic ? ['topic', topic.name] : ['rest', context.flowId],
    limits: { loadMessageBytes: Infinity, changeMessageBytes: Infinity, sealChanges: 'AtOnce' },
    async prepare({ object }) {
      if (!rest || !REPLY_FIELDS.test(object)) return;
      throw new Stalled('ReservedName', `A subscriber's reply has a field ${object} of its own. Rename the object.`);
    },
    send: () => Promise.resolve(),
    close: () => Promise.resolve(),
  };
}
