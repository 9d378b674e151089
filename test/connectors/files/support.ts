import { utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { contextOf, openSource } from '../../support/context.js';
import { readRecords } from '../../support/records.js';
import { connection, flow, Project, publisher, scratchDirectory } from '../../support/sluice.js';
import { TestFeed } from '../postgres/support.js';

/** A flow from a folder into files, with the one object `invoice`. */
export function inbox(
  object: object,
  { settleTime = '0s', transforms = [] as object[], from = undefined as object[] | undefined } = {},
) {
  const [folder, out] = [scratchDirectory(), scratchDirectory()];
  const objects = [{ name: 'invoice', pattern: 'invoice*', ...object }];
  const manifests = [
    publisher({ transformers: 1, microBatching: { maxDelay: '1s' } }),
    ...(from ?? [connection('in', { files: { path: folder } })]),
    connection('out', { files: { path: out } }),
    flow('inbox', {
      source: { files: { connectionRef: { name: 'in' }, objects, settleTime } },
      transforms,
      destination: { files: { connectionRef: { name: 'out' } } },
    }),
  ];
  return {
    folder,
    out,
    transforms,
    manifests,
    project: new Project(manifests),
    /** `day` dates the file, counted from 1970. */
    put: (name: string, data: string | Buffer, day?: number) => {
      writeFileSync(join(folder, name), data);
      if (day) utimesSync(join(folder, name), day * 86_400, day * 86_400);
    },
    ids: () =>
      readRecords(out, 'invoice')
        .map(({ id }) => Number(id))
        .sort((a, b) => a - b),
    /** A reader without the engine. */
    start: async (feed = new TestFeed()) => {
      onTestFinished(() => feed.scope.abort());
      return { feed, reader: await (await openSource(contextOf(manifests))).start(feed) };
    },
  };
}
