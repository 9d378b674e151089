import type { PublicationFlow } from '../../crds/index.js';
import { Stalled } from '../model/errors.js';
import { nextTime } from './schedule.js';

// The mistakes that an API server lets through. They stall a flow at once, and not when a table or a time meets them.

export function assertSchedules({ spec }: PublicationFlow): void {
  for (const schedule of [spec.schedule, spec.verify?.schedule]) nextTime(schedule, spec.timeZone, Date.now());
}

export async function assertExpressions({ spec }: PublicationFlow): Promise<void> {
  for (const { object, filter, calculatedFields = {} } of spec.transforms) {
    if (filter) await assertValid(filter, 'filter', `filter of ${object}`);
    for (const [name, text] of Object.entries(calculatedFields))
      await assertValid(text, 'field', `calculatedFields.${name} of ${object}`);
  }
}

async function assertValid(text: string, role: 'filter' | 'field', place: string): Promise<void> {
  const problem = (await import('../transform/cel/compile.js')).expressionProblem(text, role);
  if (problem) throw new Stalled('InvalidExpression', `${place}, ${problem}. Correct it in spec.transforms.`);
}
