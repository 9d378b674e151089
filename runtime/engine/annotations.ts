import { Stalled } from '../errors.js';
import { type Action, ACTIONS } from '../status.js';
import { resetErrors } from '../store/deliveries.js';
import { addRequest, markHandled, openRequests, reloadFlow, tokenOf } from '../store/flows.js';
import type { Db } from '../store/rows.js';
import type { Flow } from './flow.js';

/** Takes up each action whose annotation holds a token that has not been handled. */
export async function takeUpAnnotations(flow: Flow, lease: number): Promise<void> {
  await flow.write(async (tx, row) => {
    const handled = JSON.parse(row.handled) as Partial<Record<Action, string>>;
    for (const action of ACTIONS) {
      const token = tokenOf(flow.manifest, action);
      if (token !== undefined && token !== handled[action]) await takeUp(tx, flow, action, token);
    }
  }, lease);
  flow.work.ring();
  flow.pod.sealed.ring();
}

async function takeUp(tx: Db, flow: Flow, action: Action, token: string): Promise<void> {
  if (action === 'publish' || action === 'verify') {
    if ((await openRequests(tx, flow.name, action)).some((request) => request.token === token)) return;
    await addRequest(tx, { flow: flow.name, action, token, options: { repair: token.endsWith(':repair') } });
    return;
  }
  await markHandled(tx, flow.name, action, token);
  try {
    await (action === 'reset' ? resetErrors(tx, flow.name) : reloadFlow(tx, flow.name, tablesIn(token)));
  } catch (error) {
    if (!(error instanceof Stalled)) throw error;
    flow.log.error({ reason: error.reason }, error.message);
  }
}

/** `TOKEN:invoice,invoice_line` names tables. A time of day in the token, as from `date`, does not. */
function tablesIn(token: string): string[] {
  return /:([^\d:][^:]*)$/.exec(token)?.[1]?.split(',') ?? [];
}
