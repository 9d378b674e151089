import type { Data } from '../data.js';
import { figure, measure } from '../figures.js';
import { Publication } from '../publisher.js';
import { Database, Files, Lake, type Sink } from '../sinks.js';
import { orderLines } from './order-lines.js';

export async function longestPause(name: string, data: Data, sink: () => Sink): Promise<void> {
  const [{ ms }] = await measure(async () => {
    const publication = new Publication(data, { sink: sink() });
    const ms = await publication.during(async () => {
      const longest = await publication.longestPauseMs();
      await publication.sink.expect(data.rows);
      return longest;
    });
    await publication.drop();
    return { ms };
  });
  figure(`Longest pause, load ${name}`, ms, 'ms', { must: 100 });
}

export async function pauses(): Promise<void> {
  const { data } = await orderLines();
  await longestPause('into files', data, () => new Files());
  await longestPause('into the lake', data, () => new Lake());
  await longestPause('into PostgreSQL', data, () => new Database());
}
