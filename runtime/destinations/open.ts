import type { FlowContext } from '../context.js';
import { Stalled } from '../errors.js';
import type { Destination } from './destination.js';

/** Clients are loaded only when a flow uses them. */
export async function openDestination(context: FlowContext): Promise<Destination> {
  const { destination } = context.flow.spec;
  if (destination.files) return (await import('./files/index.js')).openFiles(context);
  if (destination.database) return (await import('./database/index.js')).openDatabase(context);
  if (destination.infor) return (await import('./infor/index.js')).openInfor(context);
  if (destination.kinesis) return (await import('./kinesis/index.js')).openKinesis(context);
  if (destination.topic || destination.rest) return (await import('../hub/destination.js')).openHubDestination(context);
  throw new Stalled('UnknownDestination', `${context.flowId} names no destination`);
}
