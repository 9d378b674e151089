import { expect, test } from 'vitest';
import { admit, type Writers } from '../../runtime/kit/writers.js';

/** An object's claim, and a way to write to it with a store. */
function claimed() {
  let claim: { writers?: Writers } | undefined;
  return (store: string, facts: object = {}) => {
    const writer = { flow: 'sales/erp', store, server: 'db:5432', replaces: [], shape: '', revision: 0, ...facts };
    return (claim = admit(claim, writer, 'The object invoice'));
  };
}

test('a store that writes after its successor is refused until its flow is reloaded, and then the successor is', () => {
  const write = claimed();
  expect(write('first').predecessor).toBeUndefined();
  expect(write('second').predecessor).toBe('first');
  expect(() => write('first', { hasClaimed: true })).toThrow('sluice reload erp');
  write('second', { hasClaimed: true });
  expect(write('first', { hasClaimed: false }).predecessor).toBe('second');
  expect(() => write('second', { hasClaimed: true })).toThrow('taken over by another publisher');
});

test('the flows of one store take turns, and leave the claim as it is', () => {
  const write = claimed();
  write('lost');
  write('only');
  const { writers } = write('only', { flow: 'sales/twin' });
  for (const flow of ['sales/erp', 'sales/twin'])
    expect(write('only', { flow, hasClaimed: true }).writers).toEqual(writers);
});

test('a store that takes an object back outranks the shape of its successor', () => {
  const write = claimed();
  write('first', { shape: 'a' });
  expect(write('second', { shape: 'b' }).revision).toBe(1);
  expect(write('first', { shape: 'a' }).revision).toBe(2);
});
