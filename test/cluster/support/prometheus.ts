import { spawn } from 'node:child_process';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { freePort } from '../../support/programs.js';
import { scratchDirectory } from '../../support/sluice.js';
import { leader } from './cluster.js';
import type { Namespace } from './namespace.js';

/** The chart's rules, with seconds in place of their minutes and days. */
const RULES = readFileSync('charts/sluice/files/alerts.yaml', 'utf8')
  .replaceAll(/for: \w+/g, 'for: 2s')
  .replaceAll(/\[\d+m]/g, '[5s]')
  .replace('> 600', '> 15')
  .replace('> 15 * 86400', '> 30');

/** A real Prometheus for the length of a test. It scrapes the operator, and the pods that `discover` last found. */
export async function startPrometheus(namespace: Namespace) {
  const directory = scratchDirectory();
  const write = (name: string, text: string) => {
    writeFileSync(join(directory, 'new'), text);
    renameSync(join(directory, 'new'), join(directory, name));
  };
  async function discover() {
    const pods = [await leader(), ...(await namespace.list('Pod'))].filter((pod) => pod?.status.podIP);
    const targets = pods.map(({ metadata, status }) => ({
      targets: [`${status.podIP}:8080`],
      labels: { namespace: metadata.namespace },
    }));
    write('targets.json', JSON.stringify(targets));
  }
  await discover();
  write('rules.yaml', RULES);
  write(
    'prometheus.yaml',
    stringify({
      global: { scrape_interval: '2s', evaluation_interval: '2s' },
      rule_files: ['rules.yaml'],
      scrape_configs: [{ job_name: 'sluice', file_sd_configs: [{ files: ['targets.json'], refresh_interval: '5s' }] }],
    }),
  );
  const address = `127.0.0.1:${await freePort()}`;
  const flags = ['--config.file=prometheus.yaml', '--storage.tsdb.path=data', `--web.listen-address=${address}`];
  const prometheus = spawn('prometheus', flags, { cwd: directory, stdio: 'ignore' });
  onTestFinished(() => void prometheus.kill('SIGKILL'));

  async function series(query: string): Promise<{ metric: Record<string, string>; value: [number, string] }[]> {
    const reply = await fetch(`http://${address}/api/v1/query`, {
      method: 'POST',
      body: new URLSearchParams({ query }),
    });
    const { data, error } = await reply.json();
    if (error) throw new Error(`${query}: ${error}`);
    return data.result;
  }
  return { discover, series };
}

export const PANELS: { title: string; targets?: { expr: string }[] }[] = JSON.parse(
  readFileSync('charts/sluice/files/dashboard.json', 'utf8'),
).panels;

/** A panel's query as Grafana sends it. */
export const filledIn = (expr: string, namespace = '.*') =>
  expr.replaceAll('$namespace', namespace).replaceAll('$flow', '.*').replaceAll('$__rate_interval', '1m');
