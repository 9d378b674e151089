import { Stalled } from '../../model/errors.js';
import { moveOrderOf } from '../../model/move.js';
import { type Action, ACTIONS } from '../../model/status.js';
import { resetErrors } from '../../store/deliveries.js';
import { addRequest, markHandled, openRequests, reloadFlow, tokenOf } from '../../store/flows.js';
import type { Db } from '../../store/rows.js';
import { dismissGaps, isNameOf, tablesOf } from '../../store/tables.js';
import type { Flow } from '../flow.js';

/** Takes up each action whose annotation holds a token that has not been handled. */
export async function takeUpAnnotations(flow: Flow, lease: number): Promise<void> {
  // The publisher that ends up with the flow takes them up.
  if (moveOrderOf(flow.manifest).move) return;
  await flow.write(async (tx, row) => {
    const handled = JSON.parse(row.handled) as Partial<Record<Action, string>>;
    for (const action of ACTIONS) {
      const token = tokenOf(flow.manifest, action);
      if (token !== undefined && token !== handled[action]) await takeUp(tx, flow, action, token);
    }
  }, lease);
  flow.work.wake();
  flow.pod.sealed.wake();
}

async function takeUp(tx: Db, flow: Flow, action: Action, token: string): Promise<void> {
  if (action === 'publish' || action === 'verify') {
    if ((await openRequests(tx, flow.name, action)).some((request) => request.token === token)) return;
    await addRequest(tx, { flow: flow.name, action, token, options: { repair: token.endsWith(':repair') } });
    return;
  }
  await markHandled(tx, flow.name, action, token);
  if (action === 'reset') {
    await dismissGaps(tx, flow.name);
    await resetErrors(tx, flow.name);
    return;
  }
  try {
    const tables = (await tablesOf(tx, flow.name)).map(({ name }) => name);
    await reloadFlow(tx, flow.name, tablesIn(token, tables));
  } catch (error) {
    if (!(error instanceof Stalled)) throw error;
    flow.log.error({ reason: error.reason }, error.message);
  }
}

/** A time of day as `date` writes it, with any offset from UTC. */
const TIME_OF_DAY = /(?<![^\W_T])\d\d?:\d\d(:\d\d)?([.,]\d+)?(Z|[+-]\d\d:?\d\d)?(?!\w)/g;

/**
 * `TOKEN:invoice,invoice_line` names tables. Both the token and a name may hold colons, so the longest ending that
 * names only tables of the flow counts. The colons of a time of day divide nothing.
 */
export function tablesIn(token: string, tables: string[]): string[] {
  const colons = token.replace(TIME_OF_DAY, (time) => ' '.repeat(time.length)).matchAll(/:(?=.)/g);
  const endings = [...colons].map(({ index }) => token.slice(index + 1).split(','));
  const isTable = (name: string): boolean => tables.some((table) => isNameOf(name, table));
  return endings.find((names) => names.every(isTable)) ?? endings.at(-1) ?? [];
}
