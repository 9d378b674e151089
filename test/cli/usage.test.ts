import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { matcherOf } from '../../cli/targets/selector.js';
import {
  connection,
  databaseConnection,
  flow,
  MAIN,
  Project,
  publisher,
  scratchDirectory,
  secret,
  sluice,
} from '../support/sluice.js';

const erp = (spec: object = {}) =>
  flow('erp', {
    source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'invoice' }] } },
    destination: { files: { connectionRef: { name: 'out' } } },
    ...spec,
  });
const out = connection('out', { files: { path: 'out' } });
const [erpSecret, erpConnection] = databaseConnection('erp', 'postgres', 'postgres://127.0.0.1/erp');
const validate = (manifests: object[], ...args: string[]) =>
  sluice(['validate', '-f', new Project(manifests).file, ...args]);

test('every command has help with an example, and help loads no driver', async () => {
  const commands = [...(await sluice(['--help'])).stdout.matchAll(/^ {2}([a-z]+) /gm)].map(([, name]) => name!);
  expect(commands).toEqual(expect.arrayContaining(['run', 'init', 'check', 'status', 'reload', 'drop', 'operator']));
  for (const command of commands.filter((name) => name !== 'help')) {
    const { code, stdout, stderr } = await sluice([command, '--help'], { env: { NODE_DEBUG: 'module' } });
    expect(code).toBe(0);
    expect(stdout).toMatch(new RegExp(`Examples:\\n  sluice ${command}\\b`));
    expect(stderr).toContain('load built-in module node:fs');
    expect(stderr).not.toContain('node_modules/');
  }
});

test('the command starts from the code that the build has compiled, for a flow that is valid', () => {
  const tell = 'console.log((await import(process.argv[1])).script.cachedDataRejected)';
  const args = ['--input-type=module', '-e', tell, MAIN, 'validate', '-f', 'cli/first-run.yaml'];
  expect(execFileSync(process.execPath, args, { encoding: 'utf8' })).toBe('4 resources valid.\nfalse\n');
});

test.each([
  ['statsu', 'Did you mean status?'],
  ['run -f sluice.yaml', '--state'],
  ['run -f missing.yaml --state state', 'missing.yaml: no such file'],
  ['run -f sluice.yaml --state state --listen 80', 'HOST:PORT'],
  ['status', 'add -f FILE and --state DIR'],
  ['status --state state', 'add -f FILE'],
  ['status -f sluice.yaml', 'Add --state'],
  ['status -f sluice.yaml --context prod', 'cannot be used with'],
  ['reload -f sluice.yaml --state state', 'Name a flow'],
  ['reload crm -f sluice.yaml --state state', 'There is no flow crm. The flows are: erp.'],
  ['publish -l a=b -f sluice.yaml --state state', 'No flow has labels'],
  ['errors erp --payload 1 -f sluice.yaml --state state', 'no message 1'],
  ['init oracle://scott:tiger@db', 'must start with postgres://'],
])('sluice %s is a mistake, told without a stack trace', async (line, advice) => {
  const { directory } = new Project([publisher(), erp()]);
  const { code, stdout, stderr } = await sluice(line.split(' '), { cwd: directory });
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(advice) });
  expect(stderr).not.toMatch(/^\s+at |tiger/m);
});

test('validate passes a whole set, and only warns when Secrets are kept elsewhere', async () => {
  expect(await validate([publisher(), erp(), out, erpConnection!, erpSecret!])).toEqual({
    code: 0,
    stdout: '5 resources valid.\n',
    stderr: '',
  });
  expect(await validate([publisher(), erp(), out, erpConnection!])).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^warning: .*:\d+: spec.postgres.urlSecretRef: Secret erp is not in these files/),
  });
});

test('validate finds what does not fit together', async () => {
  const { code, stdout } = await validate(
    [
      publisher({ microBatching: { enabled: false } }),
      secret('erp', { other: 'x' }),
      connection('erp', { mysql: { urlSecretRef: { name: 'erp', key: 'url' } } }),
      erp({ schedule: '61 * * * *', timeZone: 'Mars/Olympus', transforms: [{ object: '*', filter: 'row.total >' }] }),
      flow('sales', {
        source: { topic: { name: 'sales' } },
        destination: { infor: { connectionRef: { name: 'erp' }, changes: 'DataLakeIngestion' } },
      }),
      flow('stream', {
        source: { topic: { name: 'sales' } },
        destination: {
          kinesis: { connectionRef: { name: 'erp' }, logicalId: 'lid://a.b.c', properties: { plant: '2' } },
        },
      }),
    ],
    '--output=json',
    '--state=unused',
  );
  expect(code).toBe(2);
  expect(Object.fromEntries(JSON.parse(stdout).faults.map(({ field, cause }: any) => [field, cause]))).toEqual({
    'spec.mysql.urlSecretRef': 'Secret erp has no key url',
    'spec.destination.files.connectionRef': 'there is no IngestionConnection out in namespace default',
    'spec.timeZone': expect.stringContaining('IANA'),
    'spec.schedule': expect.stringContaining('not a cron expression'),
    'spec.transforms[0].filter': expect.stringMatching(/position|column|character/),
    'spec.destination.infor.connectionRef': expect.stringContaining('is mysql'),
    'spec.destination.kinesis.connectionRef': expect.stringContaining('is mysql'),
    'spec.destination.kinesis.properties': expect.stringContaining('custom_plant'),
    'spec.source.topic': expect.stringContaining('has no topic sales'),
    'spec.destination.infor.changes': expect.stringContaining('needs micro-batching'),
  });
});

test('validate does not call a directory without manifests valid', async () => {
  const directory = scratchDirectory();
  writeFileSync(join(directory, 'sluice.txt'), '');
  expect(await sluice(['validate', '-f', directory])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no manifest'),
  });
});

test.each([
  ['team=billing', true],
  ['team==sales', false],
  ['team!=sales,tier', true],
  ['region!=eu', true],
  ['team in (sales, billing), !paused', true],
  ['tier notin (hot,warm)', false],
  ['!team', false],
  ['constructor', false],
])('the selector %s is %s of team=billing,tier=hot', (selector, matches) => {
  expect(matcherOf(selector)({ team: 'billing', tier: 'hot' })).toBe(matches);
});
