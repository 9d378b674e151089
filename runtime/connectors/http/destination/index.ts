import { bytes } from '../../../../crds/index.js';
import type { HttpClient } from '../../../kit/http/client.js';
import { urlOf } from '../../../kit/http/urls.js';
import type { FlowContext } from '../../../model/context.js';
import type { Destination } from '../../../model/destination.js';
import { postArrays } from './arrays.js';
import { Caller } from './caller.js';
import { RowWriter } from './rows.js';

/** With a call for each row, a small message is soon done, and soon tried again. */
const ROW_MESSAGE_BYTES = 100_000;

export function openHttpDestination(context: FlowContext, client: HttpClient): Destination {
  const spec = context.flow.spec.destination.http!;
  const caller = new Caller(client, spec, spec.signingSecretRef && context.secret(spec.signingSecretRef));
  const common = {
    address: ['http', urlOf(client, spec.upsert?.path ?? spec.path).replace(/^\w+:\/\//, '')],
    beyondErasure: 'The application cannot be made to forget what it was sent.',
    close: async () => {},
  };
  if (spec.upsert) {
    const writer = new RowWriter(caller, spec);
    return {
      ...common,
      limits: { loadMessageBytes: ROW_MESSAGE_BYTES, changeMessageBytes: ROW_MESSAGE_BYTES, sealChanges: 'AtOnce' },
      ignoresVariations: true,
      checkNames: (schema) => writer.checkPaths(schema),
      prepare: async (schema) => writer.checkPaths(schema),
      send: (message, signal) => writer.write(message, signal),
    };
  }
  // An array has a comma or a bracket in the place of each newline, and one bracket more.
  const most = bytes(spec.maxRequestSize) - 1;
  return {
    ...common,
    limits: { loadMessageBytes: most, changeMessageBytes: most, sealChanges: 'ByParameters' },
    prepare: async () => {},
    send: (message, signal) => postArrays(caller, spec, message, signal),
  };
}
