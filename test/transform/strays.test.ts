import { expect, test } from 'vitest';
import { checkStrays } from '../../runtime/transform/strays.js';

const check = (entries: object[], object: string) =>
  checkStrays({ source: { database: { tables: entries } }, transforms: [{ object }] } as any, [
    { name: 'sales.invoice', object: 'ln_invoice' } as any,
  ]);
const entry = (name: string) => ({ name, objectName: 'ln_{table}' });

test('a transform that can match no table is refused, and one whose table may come is a warning', () => {
  expect(check([entry('invoice')], 'ln_invoice')).toEqual([]);
  expect(() => check([entry('invoice')], 'ln_invioce')).toThrow('Correct it');
  for (const object of ['invoice', 'sales.invoice', 'LN_Invoice'])
    expect(() => check([entry('sales.*')], object)).toThrow('Write ln_invoice');
  expect(check([entry('sales.*')], 'ln_later')).toHaveLength(1);
  expect(check([entry('invoice'), entry('locked')], 'ln_locked')).toHaveLength(1);
});
