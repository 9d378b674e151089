import { request } from 'undici';
import { signatureOf } from '../../kit/http/signature.js';
import { networkError } from '../../kit/network.js';
import type { FlowContext } from '../../model/context.js';
import type { Destination } from '../../model/destination.js';
import { Transient } from '../../model/errors.js';

const DEADLINE_MS = 10_000;

/** A topic or a REST subscriber. Both lie in the store, so it has no `send`. */
export function openHubDestination(context: FlowContext): Destination {
  const { topic, rest } = context.flow.spec.destination;
  if (topic) context.assertTopic(topic.name);
  for (const ref of [rest?.tokenSecretRef, rest?.signingSecretRef]) if (ref) context.secret(ref);
  return {
    address: topic ? ['topic', topic.name] : ['rest', context.flowId],
    limits: { loadMessageBytes: Infinity, changeMessageBytes: Infinity, sealChanges: 'AtOnce' },
    beyondErasure: topic
      ? `The subscribers of topic ${topic.name} cannot be made to forget from here. Run the erasure for each of those flows too.`
      : 'The REST subscriber cannot be made to forget what it has fetched.',
    notify: (event, signal) => notify(context, event, signal),
    close: () => Promise.resolve(),
  };
}

async function notify(context: FlowContext, event: number, signal: AbortSignal): Promise<void> {
  const { notifyUrl, signingSecretRef, tokenSecretRef } = context.flow.spec.destination.rest!;
  const body = JSON.stringify({
    subscriptionName: context.flow.metadata.name,
    eventId: String(event),
    eventStatus: 'Delayed',
  });
  const headers = {
    'content-type': 'application/json',
    ...signatureOf(context.secret(signingSecretRef ?? tokenSecretRef), body),
  };
  const reply = await request(notifyUrl!, {
    method: 'POST',
    headers,
    body,
    signal,
    headersTimeout: DEADLINE_MS,
    bodyTimeout: DEADLINE_MS,
  }).catch((error: unknown) => Promise.reject(networkError(error, 'notifyUrl') ?? error));
  await reply.body.dump();
  if (reply.statusCode >= 300) throw new Transient('NotifyFailed', `notifyUrl answered ${reply.statusCode}.`);
}
