import { expect, test } from 'vitest';
import { pollOf } from '../../../runtime/connectors/postgres/log/polling.js';

const pollVia = (connection: string) => pollOf(connection, { servers: [], database: 'erp' } as never);
const answering = (answer: string) => async () => answer;

test('flows share a poll only if it is the same question, through the same connection, and not yet sent', async () => {
  let late: Promise<string> | undefined;
  const askAgainMeanwhile = async () => {
    late = pollVia('erp')('position', answering('late'));
    return 'first';
  };
  const answers = await Promise.all([
    pollVia('erp')('position', askAgainMeanwhile),
    pollVia('erp')('position', answering('second')),
    pollVia('erp')('snapshot', answering('other question')),
    pollVia('crm')('position', answering('other connection')),
  ]);
  expect([...answers, await late]).toEqual(['first', 'first', 'other question', 'other connection', 'late']);
});

test.each([
  ['fails', () => Promise.reject(new Error('gone'))],
  ['never ends', () => new Promise<string>(() => {})],
])('a flow asks for itself if the shared poll %s', async (_, ask) => {
  pollVia('erp')('position', ask).catch(() => {});
  expect(await pollVia('erp')('position', answering('own'))).toBe('own');
});
