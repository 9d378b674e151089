import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import websocket from '@fastify/websocket';
import Fastify from 'fastify';
import { expect, onTestFinished } from 'vitest';
import { flowFields } from '../../operator/status/flow.js';
import type { PublisherReport } from '../../runtime/model/status.js';
import { Project, sluice, startSluice } from '../support/sluice.js';

const FLOWS = '/apis/sluice.dev/v1alpha1/namespaces/sales/publicationflows';
const PODS = '/api/v1/namespaces/sales/pods';

/** Stands in for the API server and the operator of namespace `sales`. The one pod is a real `sluice run`. */
export async function startApiServer(others: object[], flows: any[], allowedPath: string) {
  for (const { metadata } of flows) metadata.namespace = 'sales';
  const project = new Project([...others, ...flows]);
  const args = [
    'run',
    '-f',
    project.file,
    '--state',
    project.state,
    '-n',
    'sales',
    '--listen',
    '127.0.0.1:0',
    '--allow-path',
    allowedPath,
  ];
  const { output } = startSluice(args);
  const address = () => /"url":"(.+?)"/.exec(output.stderr)?.[1];
  await expect.poll(async () => address() && (await fetch(`${address()}/readyz`)).ok).toBe(true);

  const report = async () => (await (await fetch(`${address()}/status`)).json()) as PublisherReport;
  const named = (params: any) => flows.find(({ metadata }) => metadata.name === params.name);
  const withStatus = async (flow: any) => ({
    ...flow,
    status: flowFields((await report()).flows.find(({ name }) => name === flow.metadata.name)!),
  });
  const pod = {
    metadata: { name: 'sluice-main-0', namespace: 'sales' },
    spec: { containers: [{ name: 'publisher', args }] },
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  };
  const access = { pods: true, ready: true };

  const server = Fastify({ forceCloseConnections: true });
  onTestFinished(() => server.close());
  await server.register(websocket);
  server.addContentTypeParser(
    'application/merge-patch+json',
    { parseAs: 'string' },
    server.getDefaultJsonParser('error', 'error'),
  );
  server.addHook('onRequest', async ({ url }, reply) => {
    if (url.includes('/pods/') && !access.pods) await reply.code(403).send();
  });
  for (const path of [FLOWS, FLOWS.replace('/namespaces/sales', '')])
    server.get(path, async () => ({ metadata: {}, items: await Promise.all(flows.map(withStatus)) }));
  server.get(`${FLOWS}/:name`, ({ params }) => withStatus(named(params)));
  server.patch(`${FLOWS}/:name`, ({ params, body }: any) => {
    const flow = named(params);
    Object.assign(flow.spec, body.spec);
    flow.metadata.annotations = { ...flow.metadata.annotations, ...body.metadata?.annotations };
    project.write([...others, ...flows]);
    return flow;
  });
  server.get(PODS, ({ query }: any) => ({
    metadata: {},
    items: access.ready && query.labelSelector === 'sluice.dev/publisher=main' ? [pod] : [],
  }));
  server.get(`${PODS}/sluice-main-0::8080/proxy/status`, report);
  server.get(`${PODS}/sluice-main-0/exec`, { websocket: true }, async (socket, { query }: any) => {
    const { code, stdout, stderr } = await sluice(query.command.slice(1));
    const status =
      code === 0 ? { status: 'Success' } : { details: { causes: [{ reason: 'ExitCode', message: `${code}` }] } };
    for (const frame of [`\x01${stdout}`, `\x02${stderr}`, `\x03${JSON.stringify(status)}`])
      socket.send(Buffer.from(frame));
  });
  const url = await server.listen({ host: '127.0.0.1', port: 0 });

  const KUBECONFIG = join(project.directory, 'kubeconfig');
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'test', cluster: { server: url, 'insecure-skip-tls-verify': true } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    users: [{ name: 'test', user: {} }],
  };
  writeFileSync(KUBECONFIG, JSON.stringify(config));
  return {
    access,
    report,
    apply: () => project.write([...others, ...flows]),
    sluice: (...line: string[]) => sluice([...line, '--context', 'test', '-n', 'sales'], { env: { KUBECONFIG } }),
  };
}
