import type { FlowContext } from '../context.js';
import { Stalled } from '../errors.js';
import type { Source } from './source.js';

/** Drivers are loaded only when a flow uses them. */
export async function openSource(context: FlowContext): Promise<Source> {
  if (context.flow.spec.source.database?.capture === 'Triggers') {
    return (await import('./triggers/index.js')).openTriggerSource(context);
  }
  if (context.flow.spec.source.dataLake) return (await import('./data-lake/index.js')).openDataLake(context);
  if (context.flow.spec.source.database?.capture === 'Log') {
    return (await import('./postgres/log/source.js')).openLogSource(context);
  }
  if (context.flow.spec.source.files) return (await import('./files/index.js')).openFiles(context);
  if (context.flow.spec.source.topic) return (await import('../hub/topic-source.js')).openTopicSource(context);
  if (context.flow.spec.source.rest) return (await import('../hub/rest-source.js')).openRestSource(context);
  throw new Stalled('UnknownSource', `${context.flowId} names no source`);
}

/** Removes what a flow created in its source. */
export async function dropSource(context: FlowContext, signal: AbortSignal): Promise<void> {
  const source = await openSource(context);
  try {
    await source.drop?.(signal);
  } finally {
    await source.close();
  }
}
