import { expect, test } from 'vitest';
import { describeStatus } from '../../cli/actions/status-text.js';

test('flows come worst first, and what several have to say is said once', () => {
  const flow = (name: string, more: object = {}) => ({ name, phase: 'Running', tables: [], ...more });
  const warnings = ['The WAL has no cap.'];
  const flows = [
    flow('well', { warnings }),
    flow('loading', { phase: 'Loading' }),
    flow('late', { overdueSeconds: 90 }),
    flow('later', { overdueSeconds: 900, warnings }),
    flow('failing', { problem: { reason: 'Timeout', message: 'No answer.', stalled: false } }),
    flow('stalled', { problem: { reason: 'SlotLost', message: 'Reload it.', stalled: true } }),
  ];
  const [table, notes] = describeStatus({ members: ['pod'], flows, orphans: [] }, 'Glance').split('\n\n');
  expect(table.split('\n').map((line) => line.split(/ +/, 3).join(' '))).toEqual([
    'FLOW STATE REASON',
    'stalled Stalled SlotLost',
    'failing Failing Timeout',
    'later Late Running',
    'late Late Running',
    'loading Pending Loading',
    'well Ready Running',
  ]);
  expect(notes.split('\n')).toEqual([
    'stalled: SlotLost: Reload it.',
    'failing: Timeout: No answer.',
    'later, well: The WAL has no cap.',
  ]);
});
