import type { FlowContext } from '../../../model/context.js';
import { SluiceError } from '../../../model/errors.js';
import type { Loader, Source } from '../../../model/source.js';
import { Tenant } from '../client/tenant.js';
import { Incremental } from './incremental.js';
import type { Input, Setting } from './input.js';
import { Payloads } from './payloads.js';
import { queryFor } from './period.js';
import { LakeReader } from './reader.js';
import { readChunk, Replace } from './replace.js';
import { expand } from './variables.js';
import { Watch } from './watch.js';

const POLL_MS = { payloads: 2000, query: 15_000 };
/** A flow with many queries polls less often, to limit its calls. */
const POLL_MS_PER_QUERY = 500;

const DEPRECATION = 'function: queryAllOld uses the deprecated version 1 of the Data Lake API. Use queryAll.';
const FUTURE_HOURS = 'DATALAKE_HOURS is above zero, which is in the future. Write -24 for the last day.';

export function openDataLake(context: FlowContext): Source {
  const spec = context.flow.spec.source.dataLake!;
  const tenant = new Tenant(context.connection(spec.connectionRef, 'infor').infor!, context);
  const settings = new Map(spec.objects.map((object) => [object.name, { context, spec, tenant, object }]));
  const isQuery = spec.function === 'query';
  const pollIntervalMs = isQuery ? Math.max(POLL_MS.query, settings.size * POLL_MS_PER_QUERY) : POLL_MS.payloads;
  const notices = spec.function === 'queryAllOld' ? [DEPRECATION] : [];
  if (Number(spec.variables.DATALAKE_HOURS) > 0) notices.push(FUTURE_HOURS);
  let inputs: Input[] = [];
  let watch: Watch | undefined;

  const loader: Loader = {
    split: async (table) => ({ chunks: (inputs.find(({ name }) => name === table.name) as Replace).split() }),
    read: (table, chunk, signal) => readChunk(settings.get(table.name)!, table, chunk, signal),
  };

  return {
    meter: tenant.meter,
    get pollCalls() {
      return watch?.calls;
    },
    async start(feed) {
      for (const notice of notices) context.log.warn(notice);
      // A query holds its reader's progress. The others keep what they know of the Catalog from run to run.
      if (isQuery || !watch) inputs = [...settings.values()].map(inputOf);
      watch ??= new Watch(tenant.retrieval(spec.function === 'queryAllOld' ? 1 : 2));
      return new LakeReader(feed, inputs, watch, pollIntervalMs, notices);
    },
    loader: isQuery && spec.objects.some(({ mode }) => mode === 'Replace') ? loader : undefined,
    async check(signal) {
      const faults = new Map<string, SluiceError>();
      for (const setting of settings.values()) {
        await checkObject(setting, signal).catch((error: unknown) => {
          if (!(error instanceof SluiceError)) throw error;
          faults.set(error.message, error);
        });
      }
      return [...faults.values()];
    },
    close: async () => {},
  };
}

function inputOf(setting: Setting): Input {
  if (setting.spec.function !== 'query') return new Payloads(setting);
  return setting.object.mode === 'Replace' ? new Replace(setting) : new Incremental(setting);
}

/** Checks an object without running its query, which may take an hour. */
async function checkObject(setting: Setting, signal: AbortSignal): Promise<void> {
  const { object, spec, tenant } = setting;
  if (spec.function !== 'query') return new Payloads(setting).check(signal);
  if (object.mode === 'Incremental') queryFor(setting, 0, 0);
  else expand(object.query!, spec.variables);
  await tenant.compass().check(signal);
}
