import { millis } from '../../../../crds/index.js';
import type { HttpClient } from '../../../kit/http/client.js';
import { Declarations } from '../../../kit/snapshots/declarations.js';
import type { FlowContext } from '../../../model/context.js';
import { SluiceError } from '../../../model/errors.js';
import { ChunksVoid, type Source } from '../../../model/source.js';
import { HttpReader, survey } from './reader.js';
import { Reading } from './reading.js';
import { rowsOf, widened } from './records.js';

export function openHttpSource({ flow }: FlowContext, client: HttpClient): Source {
  const { objects, interval, maxReplySize } = flow.spec.source.http!;
  const settings = objects.map((list) => ({ client, list, maxReplySize }));
  return {
    meter: client.endpoint.ration?.meter,
    start: async (feed) => new HttpReader(settings, feed, await Declarations.begin(feed), millis(interval)),
    loader: {
      split: async () => ({ chunks: [{}] }),
      async *read(declared, _chunk, signal) {
        const setting = settings.find(({ list }) => list.name === declared.name);
        if (!setting) throw new ChunksVoid();
        let table = declared;
        for await (const records of new Reading(setting).batches(signal)) {
          table = widened(table, records);
          yield { rows: rowsOf(table, records) };
        }
      },
    },
    async check(signal) {
      const { refused } = await survey(settings, [], signal);
      return refused.map(({ table, error }) =>
        error.message.includes(table)
          ? error
          : new (error.constructor as typeof SluiceError)(error.reason, `${table}: ${error.message}`),
      );
    },
    close: async () => {},
  };
}
