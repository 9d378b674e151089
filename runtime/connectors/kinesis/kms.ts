import { type SluiceError, Stalled, Throttled } from '../../model/errors.js';

const FIXES: Record<string, string> = {
  KMSAccessDeniedException: 'Allow kms:GenerateDataKey on that key, in its policy and in that of the credentials.',
  KMSDisabledException: 'Enable the key.',
  KMSInvalidStateException: 'Check that the key is usable, and not pending deletion or import.',
  KMSNotFoundException: 'Encrypt the stream with a key that exists.',
  KMSOptInRequired: 'Subscribe the account to AWS KMS.',
};

/** Classifies an error code that is about the key of an encrypted stream. */
export function kmsError(code: string, peer: string): SluiceError | undefined {
  if (!/^KMS\w{1,61}$/.test(code)) return undefined;
  const answer = `AWS KMS refuses the key that encrypts ${peer} (${code}).`;
  if (code === 'KMSThrottlingException') return new Throttled(`${answer} Its request quota is used up.`, 1000);
  return new Stalled('KmsRefused', `${answer} ${FIXES[code] ?? 'Check the key and its policy.'}`);
}
