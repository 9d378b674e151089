import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { CheckReport } from '../../runtime/check.js';
import { Cleanup, dropUnread, type Findings, type Unclaimed, without } from '../../runtime/cleanup.js';
import {
  type ActionOptions,
  type Control,
  type Discarding,
  type MessageInError,
  openControl,
  type Run,
} from '../../runtime/control.js';
import { flowContext } from '../../runtime/engine/context.js';
import type { EraseReport, EraseRequest } from '../../runtime/engine/erase/erase.js';
import type { Answer, Question } from '../../runtime/engine/query.js';
import type { VerifyOptions } from '../../runtime/engine/verify/verify.js';
import { type Plan, traitsOf } from '../../runtime/model/plan.js';
import type { PublisherReport } from '../../runtime/model/status.js';
import { ofKind, readManifests } from '../../runtime/plan/manifests.js';
import { loadPlan } from '../../runtime/plan/plan.js';
import { hasEmbeddedStore } from '../../runtime/store/embedded.js';
import { BadInput } from '../terminal/exit.js';
import { count } from '../terminal/format.js';
import { allowedPathsOf, type TargetOptions } from '../terminal/options.js';
import { loadsOf } from '../terminal/progress.js';
import type { Result, Session, Target, Verified } from './target.js';

const LATER = 'No publisher is running; the next sluice run carries it out.';

/** Manifests and a state directory, with or without a publisher running on them. */
export class LocalTarget implements Target {
  readonly namespace: string;
  readonly flows: Target['flows'];
  private control?: Control;

  private constructor(
    private readonly plan: Plan,
    private readonly options: TargetOptions,
    private readonly session: Session,
  ) {
    this.namespace = plan.publisher.metadata.namespace;
    this.flows = plan.flows.map(({ metadata }) => metadata);
  }

  static async open(paths: string[], options: TargetOptions, session: Session): Promise<Target> {
    const plan = await loadPlan(paths, options);
    const { state } = options;
    if (state && !hasStore(plan, state)) console.error(`warning: no publisher has run with --state ${state} yet.`);
    return new LocalTarget(plan, options, session);
  }

  async check(flows?: string[]): Promise<CheckReport> {
    const stateDir = this.options.state;
    const status = stateDir ? () => this.status() : undefined;
    return (await import('../../runtime/check.js')).checkPlan(this.plan, this.actionOptions, {
      flows,
      stateDir,
      status,
    });
  }

  async status(): Promise<PublisherReport> {
    return this.look((control) => control.status());
  }

  async history(flow: string, limit: number): Promise<Run[]> {
    return this.look((control) => control.history(flow, limit));
  }

  async errors(flow: string): Promise<MessageInError[]> {
    return this.look((control) => control.errors(flow));
  }

  async printPayload(flow: string, id: string): Promise<void> {
    await this.look((control) => pipeline(control.payload(flow, id), process.stdout, { end: false }));
  }

  async discard(flow: string, which: Discarding): Promise<Result> {
    const messages = await (await this.open()).discard(flow, which);
    const gap = messages > 0 ? ' A table that lost one shows a gap until it is reloaded or repaired.' : '';
    return { flow, outcome: 'Done', message: `Discarded ${count(messages, 'message')}.${gap}` };
  }

  erase(flow: string, request: EraseRequest): Promise<EraseReport> {
    return this.look(async (control) => {
      // What the source has yet to send may hold the values too.
      if (request.confirmed && (await control.fills(flow, request.object))) await this.publish([flow], true);
      return control.erase(flow, request, this.actionOptions);
    });
  }

  query(flow: string, question: Question): Promise<Answer> {
    return this.look((control) => control.query(flow, question, this.actionOptions));
  }

  async publish(flows: string[], wait: boolean): Promise<Result[]> {
    const control = await this.open();
    const requests = new Map<string, string>();
    for (const flow of flows) requests.set(flow, await control.publish(flow));
    if (!wait) return flows.map((flow) => ({ flow, outcome: 'Requested', message: 'A run is requested.' }));

    const running = await control.isRunning();
    const undone = running ? [] : await this.runOnce(flows);
    const results: Result[] = [];
    for (const [flow, id] of requests) {
      const complete = running
        ? (await control.answer(id, this.session.signal)).outcome === 'Complete'
        : !this.session.signal.aborted && !undone.some((line) => line.startsWith(`${flow}: `));
      results.push({
        flow,
        outcome: complete ? 'Done' : 'Failed',
        message: complete ? 'Published.' : 'The run failed.',
      });
    }
    return results;
  }

  async reload(flow: string, tables?: string[]): Promise<Result> {
    await (await this.open()).reload(flow, tables);
    return this.underWay(flow, `Reloading ${tables?.join(', ') ?? 'every table'}.`);
  }

  async reset(flow: string): Promise<Result> {
    const messages = await (await this.open()).reset(flow);
    if (messages === 0) return { flow, outcome: 'Done', message: 'No message is in Error.' };
    return this.underWay(flow, `Retrying ${count(messages, 'message')}.`);
  }

  async setSuspended(flow: string, suspended: boolean): Promise<Result> {
    await (await this.open()).setSuspended(flow, suspended, this.session.signal);
    if (!suspended && this.plan.flows.some(({ metadata, spec }) => metadata.name === flow && spec.suspend)) {
      return { flow, outcome: 'Failed', message: 'Its manifest says suspend: true. Remove that line.' };
    }
    return { flow, outcome: 'Done', message: suspended ? 'Suspended.' : 'Resumed.' };
  }

  /** Without `--state` it works on the source alone, as for a flow that ran on a cluster. */
  async drop(flow: string): Promise<Result> {
    const manifest = this.plan.flows.find(({ metadata }) => metadata.name === flow)!;
    const { removed, suspended } = this.hasStore
      ? await (await this.open()).drop(flow, this.actionOptions)
      : { removed: await dropUnread(flowContext(this.plan, manifest, this.actionOptions), this.session.signal) };
    const afresh = suspended ? 'It is suspended; sluice resume starts it afresh.' : 'Its next run starts afresh.';
    const next = this.hasStore ? afresh : 'A publisher that still has this flow needs sluice reload to go on.';
    const connection = traitsOf(this.plan, manifest).source.footprint?.connectionRef.name;
    if (!connection) return { flow, outcome: 'Done', message: `It adds nothing to its source. ${next}` };
    if (removed.length > 0) return { flow, outcome: 'Done', message: `${removal(removed, connection)} ${next}` };

    const nothing = `Found nothing of ${this.namespace}/${flow} in the database of ${connection}.`;
    const namesake = (await this.orphans()).orphans.find(({ flowId }) => flowId?.endsWith(`/${flow}`))?.flowId;
    if (!namesake) return { flow, outcome: 'Done', message: `${nothing} ${next}` };
    return {
      flow,
      outcome: 'Failed',
      message: `${nothing} For ${namesake}, which is there, add -n ${namesake.split('/')[0]}.`,
    };
  }

  /** The flows of the manifests' other publishers are in no plan of ours, and are no orphans. */
  async orphans(): Promise<Findings> {
    const flows = ofKind(await readManifests(this.options.filename!, this.options.namespace), 'PublicationFlow');
    return without(
      await (await this.cleanup()).find(),
      flows.map(({ resource }) => resource),
    );
  }

  async dropOrphan(orphan: Unclaimed): Promise<Result> {
    const removed = await (await this.cleanup()).drop(orphan);
    return { flow: orphan.name, outcome: 'Done', message: removal(removed, orphan.connection) };
  }

  async forgetOrphan(name: string): Promise<Result> {
    await (await this.open()).cleanup(this.actionOptions).forget(name);
    return { flow: name, outcome: 'Done', message: 'Forgotten. Nothing was removed from its database.' };
  }

  async verify(flow: string, options: VerifyOptions): Promise<Verified> {
    const { display } = this.session;
    const control = await this.open();
    return control.verify(flow, { ...this.actionOptions, ...options, onProgress: (task) => display.show([task]) });
  }

  async close(): Promise<void> {
    await this.control?.close();
  }

  private get actionOptions(): ActionOptions {
    return { log: this.session.display.log, signal: this.session.signal, allowedPaths: allowedPathsOf(this.options) };
  }

  private get state(): string {
    if (this.options.state) return this.options.state;
    throw new BadInput('Add --state DIR, the directory that sluice run uses.');
  }

  private get hasStore(): boolean {
    return this.options.state !== undefined && hasStore(this.plan, this.options.state);
  }

  private async cleanup(): Promise<Cleanup> {
    const { actionOptions } = this;
    return this.hasStore
      ? (await this.open()).cleanup(actionOptions)
      : new Cleanup(this.plan, undefined, actionOptions);
  }

  private async open(): Promise<Control> {
    return (this.control ??= await openControl(this.plan, this.state));
  }

  /** Looking must not leave a store behind in a mistyped directory. */
  private async look<T>(read: (control: Control) => Promise<T>): Promise<T> {
    if (hasStore(this.plan, this.state)) return read(await this.open());
    const scratch = await mkdtemp(join(tmpdir(), 'sluice-'));
    const empty = await openControl(this.plan, scratch);
    try {
      return await read(empty);
    } finally {
      await empty.close();
      await rm(scratch, { recursive: true });
    }
  }

  private async underWay(flow: string, message: string): Promise<Result> {
    const running = await (await this.open()).isRunning();
    return { flow, outcome: 'Requested', message: running ? message : `${message} ${LATER}` };
  }

  private async runOnce(names: string[]): Promise<string[]> {
    const { runPublisher } = await import('../../runtime/publisher.js');
    const { display } = this.session;
    return runPublisher({
      ...this.actionOptions,
      load: () => Promise.resolve(this.plan),
      only: names,
      watch: [],
      stateDir: this.state,
      once: true,
      onReport: (report) => display.show(loadsOf(report)),
    });
  }
}

function removal(objects: string[], connection: string): string {
  return `Removed from the database of ${connection}: ${objects.join(', ') || 'nothing'}.`;
}

function hasStore({ publisher }: Plan, state: string): boolean {
  return publisher.spec.state.postgres !== undefined || hasEmbeddedStore(state);
}
