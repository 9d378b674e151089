import pg from 'pg';
import { networkError } from '../../../kit/network.js';
import { SluiceError, Stalled, Transient } from '../../../model/errors.js';

/** Keeps the server's error beside the classified one, for callers that expect a particular SQLSTATE. */
const causes = new WeakMap<object, pg.DatabaseError>();

/** By SQLSTATE prefix, first match. The server's messages for these name objects and settings, never row values. */
const KINDS: [RegExp, typeof SluiceError, string][] = [
  [/^28/, Stalled, 'AuthenticationFailed'],
  [/^3D/, Stalled, 'DatabaseNotFound'],
  [/^42501/, Stalled, 'PermissionDenied'],
  [/^25006/, Stalled, 'ReadOnlyServer'],
  [/^(42P01|42703|42704|3F)/, Transient, 'SchemaChanged'],
  [/^(55P03|55006|40)/, Transient, 'DatabaseBusy'],
  [/^57014/, Transient, 'Timeout'],
  [/^(08|57P|25P0[34])/, Transient, 'ConnectionLost'],
  [/^(53|58)/, Transient, 'DatabaseExhausted'],
  [/^(0A|54|55|42(?!601))/, Stalled, 'DatabaseRefused'],
];

export const NO_TLS = 'The server does not support SSL connections';

export function sqlState(error: unknown): string | undefined {
  return error instanceof pg.DatabaseError ? error.code : causes.get(error as object)?.code;
}

/** It may quote a row, so show it only for a SQLSTATE whose messages cannot. */
export function serverMessage(error: unknown): string | undefined {
  return causes.get(error as object)?.message;
}

export function timedOut(): Transient {
  return new Transient('Timeout', 'PostgreSQL did not answer in time.');
}

/** Classifies whatever `pg` threw. Other errors, such as an abort, come back as they are. */
export function postgresError(error: unknown): Error {
  if (error instanceof pg.DatabaseError) {
    const classified = serverError(error);
    causes.set(classified, error);
    return classified;
  }
  return networkError(error, 'PostgreSQL') ?? driverError(error as Error);
}

function serverError({ code = '', message, routine, table, column, constraint }: pg.DatabaseError): SluiceError {
  const isBadAllocation = code === 'XX000' && message.startsWith('invalid memory alloc request size');
  if (routine === 'enlargeStringInfo' || isBadAllocation) {
    return new Stalled('RowTooLarge', 'PostgreSQL cannot handle a row or statement whose text is over 1 GB.');
  }
  // A function can raise any code with any text.
  const kind = routine === 'exec_stmt_raise' ? undefined : KINDS.find(([pattern]) => pattern.test(code));
  if (kind) return new kind[1](kind[2], `PostgreSQL: ${message} (SQLSTATE ${code}).`);
  if (code === '22021' || code === '22P05') {
    return new Stalled(
      'InvalidEncoding',
      `PostgreSQL cannot convert a text value to or from UTF-8 (SQLSTATE ${code}).`,
    );
  }
  const names = Object.entries({ table, column, constraint }).filter(([, name]) => name);
  const place = names.map(([what, name]) => `, ${what} ${name}`).join('');
  return new Transient('DatabaseError', `PostgreSQL reported SQLSTATE ${code}${place}. Its log has the details.`);
}

/** `pg` gives its own errors no code. */
function driverError(error: Error): Error {
  if (error instanceof SluiceError) return error;
  if (error.message === NO_TLS) {
    return new Stalled('TlsFailed', "PostgreSQL offers no TLS, which the URL's sslmode requires.");
  }
  if (/^(SASL|Password must)/.test(error.message)) {
    return new Stalled('AuthenticationFailed', 'PostgreSQL asks for a password. Check the one in the URL.');
  }
  if (/timeout/i.test(error.message)) return timedOut();
  if (/^Connection terminated|not queryable|establishing an SSL/.test(error.message)) {
    return new Transient('ConnectionLost', 'The connection to PostgreSQL was lost.');
  }
  return error;
}
