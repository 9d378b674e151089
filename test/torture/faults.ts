import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Fault as ProxyFault, FaultProxy } from '../support/proxy.js';
import { scratchDirectory } from '../support/sluice.js';
import type { Fault, Site, Stage } from './ends.js';
import { ROW_VALUE } from './workload.js';

// Faults that suit more than one kind of source or destination.

/** A fault that nothing has run into by then is withdrawn, and not counted. */
const CHANCE_MS = 10_000;

export async function soon(struck: () => unknown) {
  for (const deadline = performance.now() + CHANCE_MS; !(await struck()); await sleep(40)) {
    if (performance.now() > deadline) return false;
  }
  return true;
}

/** Tells whether a pod has logged a matching line since this call. */
export function logged({ pods }: Stage, line: RegExp) {
  const from = pods.map(({ log }) => log.length);
  return () => pods.some(({ log }, index) => line.test(log.slice(from[index])));
}

async function inject(proxy: FaultProxy, fault: ProxyFault, lastsMs = 0) {
  proxy.inject(fault);
  await soon(() => proxy.strikes > 0);
  await sleep(lastsMs);
  proxy.heal();
  return proxy.strikes > 0;
}

/** With `commit`, the request that makes a write last, its acknowledgement can be lost too. */
export function networkFaults(proxy: FaultProxy, commit?: RegExp): Fault[] {
  const loseReply = () => inject(proxy, { kind: 'loseReply', when: commit, times: 1 });
  return [
    { name: 'connection dropped', strike: (random) => inject(proxy, { kind: 'refuse' }, random.between(0, 300)) },
    {
      name: 'connection half-open',
      // The silence ends with a reset, as when a firewall comes back.
      async strike(random) {
        const struck = await inject(proxy, { kind: random.pick(['halfOpen', 'hang']) }, random.between(100, 1000));
        proxy.cut();
        return struck;
      },
    },
    ...(commit ? [{ name: 'acknowledgement lost', strike: loseReply }] : []),
  ];
}

/** The replies quote a row, as a careless server's do. */
export const httpErrors = (proxy: FaultProxy, when: RegExp): Fault => ({
  name: 'error reply',
  strike(random) {
    const status = random.pick([403, 429, 500, 502, 503]);
    return inject(proxy, { kind: 'status', status, when, body: `Cannot take ${ROW_VALUE}` }, random.between(0, 1000));
  },
});

/** Nothing ends the silence but the publisher's own deadline. */
export const silentForGood = ({ until }: Stage, proxy: FaultProxy, when: RegExp): Fault => ({
  name: 'connection silent for good',
  async strike() {
    const struck = await inject(proxy, { kind: 'halfOpen', when, times: 1 });
    await until('the dead connection is given up', () => proxy.stranded === 0);
    return struck;
  },
});

interface Server {
  restart(mode: 'fast' | 'immediate'): Promise<void>;
}

export function restarts({ until }: Stage, server: Server, isInUse: () => Promise<boolean>): Fault[] {
  const restart = (mode: 'fast' | 'immediate') => async () => {
    if (!(await soon(isInUse))) return false;
    let restarted = false;
    await Promise.all([
      server.restart(mode).then(() => (restarted = true)),
      until('it has restarted', () => restarted),
    ]);
    return true;
  };
  return [
    { name: 'database restart', strike: restart('fast') },
    { name: 'database crash', strike: restart('immediate') },
  ];
}

/** A folder that Sluice reaches as `mounted`, and the test as `path`. The fault leaves Sluice a path that leads nowhere. */
export function volume(site: Site) {
  const parent = scratchDirectory();
  const [path, mounted, broken] = ['disk', 'mounted', 'broken'].map((name) => join(parent, name));
  const mount = (target: string) => {
    symlinkSync(target, `${mounted}.new`);
    renameSync(`${mounted}.new`, mounted);
  };
  mkdirSync(path);
  writeFileSync(broken, '');
  mount(path);
  const inTurn = pLimit(1);
  const gone: Fault = {
    name: 'volume gone',
    strike: (random) =>
      inTurn(async () => {
        const complained = logged(site, new RegExp(`"flow":"${site.flow}".*"reason":.*${mounted}`));
        mount(broken);
        const struck = await soon(complained);
        await sleep(random.between(0, 500));
        mount(path);
        return struck;
      }),
  };
  return { path, mounted, gone, whileMounted: inTurn };
}
