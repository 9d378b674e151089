import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { problemOf } from '../../runtime/model/errors.js';
import { isCode } from './api.js';
import { type KubeObject, microTime, pathOf, typeOf } from './kinds.js';
import { digest } from './names.js';
import type { Operator } from './scope.js';

const MAX_NOTE_BYTES = 1024;

export interface Notice {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  /** It is recorded once for an object, even if a pass is repeated. */
  isFinal?: boolean;
}

/** Logs a notice and records it as an Event. A failure to do so holds up nothing. */
export async function announce({ api, log, settings }: Operator, about: KubeObject, notice: Notice): Promise<void> {
  const { apiVersion, kind } = about;
  const { namespace, name, uid } = about.metadata;
  const { type, reason, message, isFinal } = notice;
  log[type === 'Normal' ? 'info' : 'warn']({ kind, namespace, name, reason }, message);

  const { read } = new TextEncoder().encodeInto(message, new Uint8Array(MAX_NOTE_BYTES));
  const body = {
    ...typeOf('Event'),
    metadata: { name: `${kind.toLowerCase()}.${isFinal ? digest([uid, reason]) : randomUUID()}` },
    regarding: { apiVersion, kind, namespace, name, uid },
    eventTime: microTime(),
    reportingController: 'sluice.dev/operator',
    reportingInstance: hostname(),
    action: 'Reconcile',
    type,
    reason,
    note: message.slice(0, read),
  };
  await api
    .call('POST', pathOf('Event', namespace), { body })
    .catch(async (error: unknown) => {
      // A namespace that is being deleted takes no new Events, and would take them with it.
      if (!isCode(error, 403, 404)) throw error;
      return api.call('POST', pathOf('Event', settings.namespace), { body });
    })
    .catch((error: unknown) => {
      if (!isCode(error, 409)) log.warn(`An Event could not be recorded: ${problemOf(error).message}`);
    });
}
