import type { Endpoint } from '../../../kit/http/client.js';
import { Gate, shareOf, UNLIMITED } from '../../../kit/http/gate.js';
import { sharedBy } from '../../../kit/http/shared.js';
import { Allowance, type Meter } from '../../../model/allowance.js';
import { BATCH_INGESTION, COMPASS, PEAK_RATE, STREAMING } from './protocol.js';

const RATES = {
  gateway: PEAK_RATE,
  batchIngestion: BATCH_INGESTION.rate,
  streamedRecord: STREAMING.rate,
  compass: COMPASS.rates.submit,
};

const peaks = sharedBy<Gate>();

function rates(): Record<string, number> {
  const shares = Object.entries(RATES).map(([service, rate]) => [service, shareOf(rate)] as const);
  return Object.fromEntries(shares.map(([service, { calls, perMs }]) => [service, (calls * 1000) / perMs]));
}

/** How the calls to one of a tenant's services are counted and limited. Only Infor's own gateway has a peak rate. */
export function rationOf(tenant: string, service: string, meter: Meter, hasPeak: boolean): Endpoint['ration'] {
  const allowance = Allowance.of(tenant);
  allowance.allow(meter.dailyCalls, rates);
  const peak = peaks([tenant.toUpperCase(), hasPeak], () => new Gate(hasPeak ? PEAK_RATE : UNLIMITED));
  return { meter, allowance, service, peak };
}
