import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { blocksOf, commandsOf } from '../support/documents.js';
import { startPostgres } from '../support/postgres.js';
import { freePort } from '../support/programs.js';
import { MAIN, scratchDirectory } from '../support/sluice.js';
import { startApiServer } from './api-server.js';
import { shop } from './shop.js';

test("the README's commands for a laptop publish a database and prove the copy", async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  await postgres.admin.query('CREATE DATABASE erp');
  const erp = postgres.database('erp');
  await erp.query('CREATE TABLE invoice (id int PRIMARY KEY); INSERT INTO invoice VALUES (1), (2)');
  const script = blocksOf('README.md', 'sh')
    .find((block) => block.includes('sluice init'))!
    .replace('sluice lake', `sluice lake --port ${await freePort()}`)
    .replace(/postgres:\/\/\S+/, erp.url)
    .replaceAll('npx sluice', `node ${MAIN}`);
  const options = { cwd: scratchDirectory(), timeout: 100_000 };
  const { stdout } = await promisify(execFile)('bash', ['-ec', `trap 'kill $(jobs -p)' EXIT\n${script}`], options);
  expect(stdout).toMatch(/public\.invoice +2 /);
});

test("the runbook's commands work as they are written", async () => {
  const { others, flows, directory } = shop();
  const cluster = await startApiServer(others, flows, directory);
  await expect
    .poll(async () => (await cluster.report()).flows.map(({ phase }) => phase))
    .toEqual(['Running', 'Running']);
  const commands = commandsOf('docs/runbook.md', 'kubectl sluice ');
  expect(commands).toContain('-n NAMESPACE status FLOW');
  // Nothing can follow a drop.
  for (const command of commands.toSorted((a, b) => Number(a.startsWith('drop')) - Number(b.startsWith('drop')))) {
    const outcome = await cluster.sluice(
      ...command.replace('NAMESPACE', 'sales').replace('FLOW', 'invoices').split(' '),
    );
    // There is no such message or orphan here.
    const placeholder = /\b(ID|NAME)\b/.exec(command)?.[0];
    const expected = placeholder ? { code: 2, stderr: expect.stringContaining(` ${placeholder}`) } : { code: 0 };
    expect(outcome, command).toMatchObject(expected);
  }
});
