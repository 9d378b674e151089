import { createHash } from 'node:crypto';
import { isIPv6 } from 'node:net';

export const PORT = 8080;
export const FINALIZER = 'sluice.dev/finalizer';
export const PUBLISHER_LABEL = 'sluice.dev/publisher';
export const USE_LABEL = 'sluice.dev/use';
export const KEPT_LABEL = 'sluice.dev/kept-for';
export const LEFT_LABEL = 'sluice.dev/left-by';
export const MANAGED_BY_LABEL = 'app.kubernetes.io/managed-by';
export const MANAGER = 'sluice-operator';

/** A StatefulSet's name has at most 52 characters, or its pods cannot be created. */
const MAX_SHORT_NAME = 52 - 'sluice-'.length;

export function digest(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);
}

/** The URL of a publisher's pod or Service. */
export function originOf(ip: string): string {
  return `http://${isIPv6(ip) ? `[${ip}]` : ip}:${PORT}`;
}

/** A publisher's name as a label value and part of a DNS label. */
export function shortName(publisher: string): string {
  if (publisher.length <= MAX_SHORT_NAME && !publisher.includes('.')) return publisher;
  return `${publisher.replaceAll('.', '-').slice(0, MAX_SHORT_NAME - 9)}-${digest(publisher).slice(0, 8)}`;
}

/** The name of a publisher's StatefulSet, Service, plan Secret, volume claim and PodDisruptionBudget. */
export function childName(publisher: string): string {
  return `sluice-${shortName(publisher)}`;
}
