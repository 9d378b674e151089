import { expect, test } from 'vitest';
import { bytes, millis } from '../../crds/index.js';
import { planFrom } from '../support/context.js';
import { INVALID_MANIFESTS, VALID_MANIFESTS } from '../support/invalid-manifests.js';

test.each(INVALID_MANIFESTS)('refuses $name', ({ manifest, field, cause }) => {
  const faults = [{ field: expect.stringContaining(field), cause: expect.stringContaining(cause) }];
  expect(() => planFrom([manifest])).toThrow(
    expect.objectContaining({ faults: faults.map((fault) => expect.objectContaining(fault)) }),
  );
});

test.each(VALID_MANIFESTS)('takes valid $kind %#', (manifest) => {
  expect(() => planFrom([manifest])).not.toThrow();
});

test('a publisher has the documented defaults', () => {
  expect(planFrom([]).publisher.spec).toMatchObject({
    replicas: 1,
    transformers: 2,
    microBatchPublishers: 4,
    microBatching: { enabled: true, maxDelay: '10m', minMessageSize: '5M' },
    periodicReset: '30m',
    state: { size: '10Gi' },
  });
});

test('durations and sizes mean what they mean to Kubernetes', () => {
  expect(['0s', '500ms', '1.5s', '10m', '1h30m', '7d'].map(millis)).toEqual([0, 500, 1500, 6e5, 54e5, 6048e5]);
  expect(['12', '5k', '5M', '1.5Ki', '10Gi'].map(bytes)).toEqual([12, 5000, 5e6, 1536, 10 * 2 ** 30]);
});
