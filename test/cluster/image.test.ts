import { text } from 'node:stream/consumers';
import { GenericContainer, Wait } from 'testcontainers';
import { expect, onTestFinished, test } from 'vitest';
import { IMAGE } from './support/cluster.js';

class LockedDown extends GenericContainer {
  constructor() {
    super(IMAGE);
    Object.assign(this.hostConfig, { ReadonlyRootfs: true, CapDrop: ['ALL'], SecurityOpt: ['no-new-privileges'] });
    this.withNetworkMode('none').withTmpFs({ '/tmp': 'rw,mode=1777' });
  }
}

test('the image runs the demo as a user other than root, on a read-only root', async () => {
  const script = 'echo "user $(id -u)"; touch /app/x /home/node/x; sluice demo; echo "exit $?"';
  const container = await new LockedDown()
    .withEntrypoint(['sh', '-c', script])
    .withWaitStrategy(Wait.forOneShotStartup())
    .withStartupTimeout(240_000)
    .start();
  onTestFinished(async () => {
    await container.stop();
  });
  const output = await text(await container.logs());
  expect(output).toContain('user 1000');
  expect(output).toMatch(/\/home\/node\/x.*Read-only file system/);
  expect(output).toMatch(/exit 0\n$/);
});
