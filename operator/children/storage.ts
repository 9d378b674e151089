import { bytes, type DataPublisher } from '../../crds/index.js';
import type { Claim } from '../kube/objects.js';

/** On the claim rather than in status, since it must survive the publisher being deleted and made again. */
export const CARRIED_OVER = 'sluice.dev/carried-over';

export interface Storage {
  mountsClaim: boolean;
  /** `state.postgres` is set, and the embedded store still holds something that it lacks. */
  carryingOver: boolean;
  replicas: number;
  /** What to ask for. A claim cannot shrink. */
  request: string;
  /** What the outbox may fill: no more than the volume really has. */
  usable: string;
}

export function storageOf({ spec }: DataPublisher, claim: Claim | undefined): Storage {
  const { size, postgres } = spec.state;
  const carryingOver = Boolean(postgres && claim && !claim.metadata.annotations?.[CARRIED_OVER]);
  const requested = claim?.spec.resources.requests.storage ?? size;
  const capacity = claim?.status?.capacity?.storage ?? size;
  return {
    mountsClaim: !postgres || carryingOver,
    carryingOver,
    replicas: carryingOver ? Math.min(spec.replicas, 1) : spec.replicas,
    request: bytes(requested) > bytes(size) ? requested : size,
    usable: !postgres && bytes(capacity) < bytes(size) ? capacity : size,
  };
}
