import { setTimeout as sleep } from 'node:timers/promises';
import { type DataPublisher, GROUP, type IngestionConnection, type PublicationFlow } from '../../crds/index.js';
import { absent, Api } from '../../operator/kube/api.js';
import { pathOf } from '../../operator/kube/kinds.js';
import { publisherOf } from '../../operator/kube/resources.js';
import { type CheckReport, withPresent } from '../../runtime/check.js';
import { type Findings, type Unclaimed, without } from '../../runtime/cleanup.js';
import { connectors } from '../../runtime/connectors/index.js';
import type { Discarding, MessageInError, Run } from '../../runtime/control.js';
import type { EraseReport, EraseRequest } from '../../runtime/engine/erase/erase.js';
import type { Answer, Question } from '../../runtime/engine/query.js';
import type { VerifyOptions } from '../../runtime/engine/verify/verify.js';
import { type Problem, SluiceError, Stalled } from '../../runtime/model/errors.js';
import { groupBy } from '../../runtime/model/lists.js';
import type { Action, PublisherReport } from '../../runtime/model/status.js';
import { BadInput } from '../terminal/exit.js';
import type { TargetOptions } from '../terminal/options.js';
import { PublisherPod } from './pods.js';
import type { Result, Session, StatusView, Target, Verified } from './target.js';
import { problemIn, viewOf } from './views.js';

const POLL_MS = 500;
/** A later request would overwrite the annotation, so a command waits for its own to be taken up, but not for ever. */
const TAKE_UP_MS = 30_000;
const NO_POD: Problem = {
  reason: 'NotRunning',
  message: 'No publisher pod is ready. With the connections in files, this needs none: sluice orphans -f MANIFESTS',
  stalled: true,
};

const NOT_RUN: Problem = { reason: 'NotRunning', message: 'No pod runs this flow yet.', stalled: false };

/** A namespace. Actions are annotations and patches; what needs the store runs as the same command inside a pod. */
export class ClusterTarget implements Target {
  readonly flows: Target['flows'];
  private readonly pods = new Map<string, Promise<PublisherPod | undefined>>();
  private readonly finders = new Map<Unclaimed, PublisherPod>();

  private constructor(
    private readonly api: Api,
    readonly namespace: string,
    private readonly resources: PublicationFlow[],
    private readonly publishers: string[],
    private readonly session: Session,
  ) {
    this.flows = resources.map(({ metadata }) => metadata);
  }

  static async open(options: TargetOptions, session: Session): Promise<Target> {
    const api = connect(options);
    const namespace = options.namespace ?? api.namespace;
    const flows = await listFlows(api, namespace, options);
    // A publisher without flows may still know of orphans. Not everyone may list publishers.
    const declared = await api.list<DataPublisher>(pathOf('DataPublisher', namespace)).catch(() => ({ items: [] }));
    const publishers = [
      ...flows.map(publisherOf),
      ...declared.items.map(({ metadata }) => metadata.name).filter((name) => (options.publisher ?? name) === name),
    ];
    return new ClusterTarget(api, namespace, flows, [...new Set(publishers)], session);
  }

  /** Every namespace that has flows. */
  static async openAll(options: TargetOptions, session: Session): Promise<Target[]> {
    const api = connect(options);
    const byNamespace = groupBy(await listFlows(api, undefined, options), ({ metadata }) => metadata.namespace);
    return [...byNamespace].map(
      ([namespace, flows]) => new ClusterTarget(api, namespace, flows, [...new Set(flows.map(publisherOf))], session),
    );
  }

  async check(names?: string[]): Promise<CheckReport> {
    if (this.resources.length === 0)
      throw new BadInput(`Namespace ${this.namespace} has no flow to check. Name another with -n.`);
    const chosen = this.resources.filter(({ metadata }) => names?.includes(metadata.name) ?? true);
    const ask = async (publisher: string): Promise<CheckReport | undefined> => {
      const pod = await this.findPod(publisher);
      if (!names) return pod?.ask('check');
      // A pod refuses the name of a flow that has not reached it.
      const own = chosen.filter((flow) => publisherOf(flow) === publisher && flow.status?.holder);
      return own.length > 0 ? pod?.ask('check', ...own.map(({ metadata }) => metadata.name)) : undefined;
    };
    const reports = (await Promise.all(this.publishers.map(ask))).filter((report) => report !== undefined);
    const checked = reports.flatMap((report) => report.flows);
    return {
      // Pods of an earlier release tell of none.
      stores: reports.flatMap((report: Partial<CheckReport>) => report.stores ?? []),
      connections: reports.flatMap((report) => report.connections),
      flows: chosen.map((flow) => {
        const { name } = flow.metadata;
        const found = checked.find((each) => each.name === name);
        if (found) return withPresent(found, problemIn(flow, { onlyStalled: true }));
        return { name, warnings: [], unlistedTables: [], problems: [problemIn(flow) ?? NOT_RUN] };
      }),
    };
  }

  /** From the pods, which know every table. Where none answers, or may be asked, from the resources. */
  async status(): Promise<StatusView> {
    const reportOf = (publisher: string): Promise<PublisherReport | undefined> =>
      this.findPod(publisher)
        .then((pod) => pod?.report())
        .catch(() => undefined);
    const asked = await Promise.all(this.publishers.map(reportOf));
    const flows = this.resources.map((flow) => {
      const report = asked[this.publishers.indexOf(publisherOf(flow))];
      return viewOf(
        flow,
        report?.flows.find(({ name }) => name === flow.metadata.name),
      );
    });
    const reports = asked.filter((report) => report !== undefined);
    const members = [...reports.flatMap((report) => report.members), ...flows.flatMap(({ holder }) => holder ?? [])];
    return { members: [...new Set(members)], flows, orphans: reports.flatMap(({ orphans }) => orphans) };
  }

  async history(flow: string, limit: number): Promise<Run[]> {
    return (await this.podOf(flow)).ask('history', flow, `--limit=${limit}`);
  }

  async errors(flow: string): Promise<MessageInError[]> {
    return (await this.podOf(flow)).ask('errors', flow);
  }

  async printPayload(flow: string, id: string): Promise<void> {
    await (await this.podOf(flow)).print('errors', flow, `--payload=${id}`);
  }

  discard(flow: string, { message, tables = [] }: Discarding): Promise<Result> {
    const which = message === undefined ? ['--discard', '--all'] : [`--discard=${message}`];
    return this.inPod('errors', flow, ...which, ...tables.map((table) => `--table=${table}`));
  }

  async erase(flow: string, { object, keys, columns, confirmed }: EraseRequest): Promise<EraseReport> {
    const what = [...keys.map((key) => `--key=${key}`), ...columns.map((column) => `--column=${column}`)];
    return (await this.podOf(flow)).ask('erase', flow, object, ...what, ...(confirmed ? ['--yes'] : []));
  }

  async query(flow: string, { sql, limit }: Question): Promise<Answer> {
    // The space keeps a query that begins with a comment from being taken for an option.
    return (await this.podOf(flow)).ask('query', flow, ` ${sql}`, `--limit=${limit}`);
  }

  publish(flows: string[], wait: boolean): Promise<Result[]> {
    return Promise.all(
      flows.map(async (flow): Promise<Result> => {
        const handled = await this.request(flow, 'publish', wait ? Infinity : 0);
        if (!handled) return { flow, outcome: 'Requested', message: 'A run is requested.' };
        const failed = handled.status?.lastRun?.outcome === 'Error' || problemIn(handled) !== undefined;
        return { flow, outcome: failed ? 'Failed' : 'Done', message: failed ? 'The run failed.' : 'Published.' };
      }),
    );
  }

  /** Only the store can tell at once that a table is misspelt. */
  async reload(flow: string, tables?: string[]): Promise<Result> {
    if (tables) return this.inPod('reload', flow, ...tables.map((table) => `--table=${table}`));
    const handled = await this.request(flow, 'reload', TAKE_UP_MS);
    return { flow, outcome: 'Requested', message: handled ? 'Reloading every table.' : 'A reload is requested.' };
  }

  async reset(flow: string): Promise<Result> {
    const handled = await this.request(flow, 'reset', TAKE_UP_MS);
    return {
      flow,
      outcome: 'Requested',
      message: handled ? 'Retrying the messages in Error.' : 'A reset is requested.',
    };
  }

  async setSuspended(flow: string, suspend: boolean): Promise<Result> {
    await this.api.merge(this.pathOf(flow), { spec: { suspend } });
    return { flow, outcome: 'Done', message: suspend ? 'Suspended.' : 'Resumed.' };
  }

  /** On a cluster, the spec alone says whether a flow is suspended. */
  async drop(flow: string): Promise<Result> {
    const pod = await this.findPod(this.publisherOf(flow));
    if (!pod) return this.removalByHand(flow);
    await this.setSuspended(flow, true);
    await this.until(flow, Infinity, ({ status }) => status?.phase === 'Suspended');
    const dropped = await this.inPod('drop', flow);
    await pod.ask('resume', flow);
    return dropped;
  }

  /** Each pod looks in its own connections, and knows only its own flows. */
  async orphans(): Promise<Findings> {
    const findings: Findings = { orphans: [], problems: [] };
    for (const publisher of this.publishers) {
      const pod = await this.findPod(publisher);
      const found = await pod?.ask<Findings>('orphans');
      for (const orphan of found?.orphans ?? []) {
        if (findings.orphans.some(({ name }) => name === orphan.name)) continue;
        findings.orphans.push(orphan);
        this.finders.set(orphan, pod!);
      }
      findings.problems.push(...(found?.problems ?? [{ ...NO_POD, connection: `the sources of ${publisher}` }]));
    }
    if (this.publishers.length === 0) findings.problems.push({ ...NO_POD, connection: 'any source' });
    const list = (namespace?: string): Promise<{ items: PublicationFlow[] }> =>
      this.api.list(pathOf('PublicationFlow', namespace));
    return without(findings, (await list().catch(() => list(this.namespace))).items);
  }

  async dropOrphan(orphan: Unclaimed): Promise<Result> {
    return (await this.finders.get(orphan)!.ask<Result[]>('orphans', `--drop=${orphan.name}`))[0]!;
  }

  async forgetOrphan(name: string): Promise<Result> {
    for (const publisher of this.publishers) {
      const pod = await this.findPod(publisher);
      if (!pod || !(await pod.report()).orphans.some((orphan) => orphan.name === name)) continue;
      return (await pod.ask<Result[]>('orphans', `--forget=${name}`))[0]!;
    }
    throw new BadInput(`No ready publisher reports an orphan ${name}. See: sluice status -n ${this.namespace}`);
  }

  async verify(flow: string, { repair, tables = [] }: VerifyOptions): Promise<Verified> {
    const flags = [...(repair ? ['--repair'] : []), ...tables.map((table) => `--table=${table}`)];
    return (await this.podOf(flow)).ask('verify', flow, ...flags);
  }

  async close(): Promise<void> {}

  /** With no pod to do it, the database's owner can. */
  private async removalByHand(flow: string): Promise<Result> {
    const { database } = this.resources.find(({ metadata }) => metadata.name === flow)!.spec.source;
    const noPod = `Nothing was removed: DataPublisher ${this.publisherOf(flow)} has no ready pod.`;
    if (!database || database.capture === 'Compare') return { flow, outcome: 'Failed', message: noPod };
    const { name } = database.connectionRef;
    const path = pathOf('IngestionConnection', this.namespace, name);
    const connection = await this.api.get<IngestionConnection>(path).catch(() => undefined);
    const statements = connectors.footprints
      .removals(`${this.namespace}/${flow}`, database.capture)
      .filter(([kind]) => !connection || connection.spec[kind])
      .map(([kind, sql]) => `-- ${kind}\n${sql}`);
    if (statements.length === 0)
      return { flow, outcome: 'Failed', message: `${noPod} The flow has added nothing to its database.` };
    const advice = `Suspend or delete the flow, and run this in the database of ${name}:`;
    return { flow, outcome: 'Failed', message: [`${noPod} ${advice}`, ...statements].join('\n\n') };
  }

  private pathOf(flow: string): string {
    return pathOf('PublicationFlow', this.namespace, flow);
  }

  private publisherOf(flow: string): string {
    return publisherOf(this.resources.find(({ metadata }) => metadata.name === flow)!);
  }

  private findPod(publisher: string): Promise<PublisherPod | undefined> {
    if (!this.pods.has(publisher))
      this.pods.set(publisher, PublisherPod.find(this.api, this.namespace, publisher, this.session));
    return this.pods.get(publisher)!;
  }

  private async podOf(flow: string): Promise<PublisherPod> {
    const publisher = this.publisherOf(flow);
    const pod = await this.findPod(publisher);
    if (pod) return pod;
    const see = `kubectl describe datapublisher ${publisher} -n ${this.namespace}`;
    throw new Stalled('NotRunning', `DataPublisher ${publisher} has no ready pod. See why with: ${see}`);
  }

  private async inPod(command: string, flow: string, ...args: string[]): Promise<Result> {
    const [result] = await (await this.podOf(flow)).ask<Result[]>(command, flow, ...args);
    return result!;
  }

  /** Resolves to the flow once its status echoes the token, or to nothing if that is still to come. */
  private async request(flow: string, action: Action, patienceMs: number): Promise<PublicationFlow | undefined> {
    const annotation = `${GROUP}/${action}`;
    await this.api.merge(this.pathOf(flow), { metadata: { annotations: { [annotation]: new Date().toISOString() } } });
    // Someone else's later token stands for this request too.
    const isHandled = ({ metadata, status }: PublicationFlow): boolean =>
      status?.handled?.[action] === metadata.annotations?.[annotation];
    const seen = await this.until(flow, patienceMs, (now) => isHandled(now) || now.spec.suspend || !now.status?.holder);
    return isHandled(seen) ? seen : undefined;
  }

  private async until(
    flow: string,
    patienceMs: number,
    holds: (flow: PublicationFlow) => boolean,
  ): Promise<PublicationFlow> {
    for (const deadline = performance.now() + patienceMs; ; await sleep(POLL_MS, undefined, this.session)) {
      const now = await this.api.call<PublicationFlow>('GET', this.pathOf(flow));
      if (holds(now) || performance.now() >= deadline) return now;
    }
  }
}

function connect(options: TargetOptions): Api {
  try {
    return Api.connect(options);
  } catch (error) {
    if (!(error instanceof SluiceError)) throw error;
    throw new BadInput(`${error.message}\nTo work without a cluster, add -f FILE and --state DIR.`);
  }
}

async function listFlows(
  api: Api,
  namespace: string | undefined,
  { publisher }: TargetOptions,
): Promise<PublicationFlow[]> {
  const list = await api.list<PublicationFlow>(pathOf('PublicationFlow', namespace)).catch(absent);
  if (!list)
    throw new Stalled('NotInstalled', 'Sluice is not installed on this cluster. Install its chart, or use -f.');
  return list.items.filter((flow) => publisher === undefined || publisher === publisherOf(flow));
}
