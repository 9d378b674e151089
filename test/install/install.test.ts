import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { shop } from '../cli/shop.js';
import { readState } from '../support/records.js';
import { scratchDirectory } from '../support/sluice.js';

// What `npm run` adds to the PATH would let an installation borrow this checkout's compiler.
const PATH = process.env
  .PATH!.split(':')
  .filter((folder) => !folder.endsWith('node_modules/.bin'))
  .join(':');

const run = async (cwd: string, program: string, ...args: string[]) =>
  (await promisify(execFile)(program, args, { cwd, env: { ...process.env, PATH, JOBS: 'max' } })).stdout;

async function expectWorking(bin: string, installed: string) {
  const files = readdirSync(installed, { recursive: true, encoding: 'utf8' }).filter(
    (file) => !file.startsWith('node_modules'),
  );
  expect(files).toContain('crds/schemas/all.json');
  expect(files.filter((file) => /^(dist\/)?(test|bench)\b|\.test\./.test(file))).toEqual([]);

  // Later releases of the AWS SDK leave Node.js 20 behind, so an installation must have the ones that were tested.
  const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'));
  for (const path of Object.keys(packages).filter((each) => /@(aws|smithy)/.test(each))) {
    expect(JSON.parse(readFileSync(join(installed, path, 'package.json'), 'utf8')).version).toBe(
      packages[path].version,
    );
  }

  const { directory } = shop();
  const sluice = (...args: string[]) => run(directory, join(bin, 'sluice'), ...args);
  expect(await sluice('demo')).toMatch(/select/i);
  await sluice('init', 'sqlite:shop.db');
  await sluice('run', '-f', 'manifests', '--state', 'state', '--once');
  expect(readState(join(directory, 'lake-files'), 'customer')).toEqual([{ id: '1', name: 'Acme' }]);
  expect(await run(directory, join(bin, 'kubectl-sluice'), 'validate', '-f', 'manifests')).toContain('valid');
}

test('the packed package installs globally, and works outside the checkout', async () => {
  const prefix = scratchDirectory();
  await run('.', 'npm', 'pack', '--pack-destination', prefix);
  await run(prefix, 'npm', 'install', '--global', '--prefix', prefix, `./${readdirSync(prefix)[0]}`);
  await expectWorking(join(prefix, 'bin'), join(prefix, 'lib/node_modules/sluice'));
});

test('the last commit installs from a git URL, and works outside the checkout', async () => {
  const project = scratchDirectory();
  writeFileSync(join(project, 'package.json'), '{}');
  await run(project, 'npm', 'install', `git+${pathToFileURL('.').href}`);
  await expectWorking(join(project, 'node_modules/.bin'), join(project, 'node_modules/sluice'));
});
