import { expect, onTestFinished, test } from 'vitest';
import { Dispatcher } from '../../runtime/engine/deliver/dispatcher.js';
import { newWakeups } from '../../runtime/engine/flow.js';
import { Wakeup } from '../../runtime/model/waiting.js';
import { emptyMessage } from '../../runtime/store/batcher.js';
import { openEmbedded } from '../../runtime/store/embedded.js';
import { registerFlows } from '../../runtime/store/flows.js';
import { JointWrites } from '../../runtime/store/joint-writes.js';
import { join } from '../../runtime/store/members.js';
import { insertMessage } from '../../runtime/store/outbox.js';
import type { MessageRow } from '../../runtime/store/rows.js';
import { Store } from '../../runtime/store/store.js';
import { scratchDirectory } from '../support/sluice.js';

// A second copy could arrive after a delete that left no tombstone.
test('a message is in one delivery only, whenever an earlier one gathers the messages behind it', async () => {
  const store = new Store(await openEmbedded(scratchDirectory()), 'store');
  onTestFinished(() => store.close());
  await registerFlows(store.db, [{ metadata: { name: 'erp' } } as never]);
  const member = await join(store, 'pod', false);
  const output = { table: 'invoice', kind: 'changes', schemaId: '', variation: 1, committedAt: 0, readAt: 0 } as const;
  for (let count = 0; count < 3; count++)
    await insertMessage(store.db, { ...emptyMessage('erp', output), state: 'Pending' }, []);
  const pod = { store, member, plan: { publisher: { spec: { microBatchPublishers: 4 } } }, ...newWakeups() };

  for (let delay = 0; delay < 100; delay++) {
    const deliveries: Promise<MessageRow[]>[] = [];
    const deliver = (message: MessageRow, gather: (bytes: number) => Promise<MessageRow[]>) => {
      const gatherLate = async () => {
        for (let step = 0; step < delay; step++) await Promise.resolve();
        return [message, ...(await gather(Infinity))];
      };
      deliveries.push(gatherLate());
      return new Promise(() => {});
    };
    const dispatcher = new Dispatcher(pod as never);
    const flow = {
      name: 'erp',
      edition: null,
      progress: new Wakeup(),
      joint: new JointWrites((work) => store.transaction(work)),
    };
    dispatcher.couriers.set('erp', { flow, pausedUntil: 0, deliver } as never);
    await dispatcher.dispatch();
    expect((await Promise.all(deliveries)).flat(), `after ${delay} steps`).toHaveLength(3);
  }
});
