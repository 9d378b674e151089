import type { PublicationFlow } from '../crds/index.js';
import type { CheckOptions } from './check.js';
import { Cleanup } from './cleanup.js';
import { flowContext } from './engine/context.js';
import type { EraseReport, EraseRequest } from './engine/erase/erase.js';
import type { Flow } from './engine/flow.js';
import { dropFormerSource, dropSource } from './engine/footprint/former-source.js';
import { discardFormerQueues, formerFlowProblem, ofFlowOrFormer } from './engine/former-flows.js';
import { reportStore } from './engine/membership/publisher.js';
import type { Answer, Question } from './engine/query.js';
import type { Progress } from './engine/verify/reading.js';
import { summaryOf, type Verification, verificationOf } from './engine/verify/result.js';
import type { VerifyOptions } from './engine/verify/verify.js';
import { type Problem, Stalled } from './model/errors.js';
import { groupBy } from './model/lists.js';
import { moveOrderOf } from './model/move.js';
import type { Plan } from './model/plan.js';
import type { PublisherReport } from './model/status.js';
import { Wakeup } from './model/waiting.js';
import { discardMessage, resetErrors } from './store/deliveries.js';
import { isDirectoryHeld } from './store/embedded.js';
import { type Event, eventsOfFlow } from './store/events.js';
import type { Observation } from './store/flows.js';
import { addRequest, forgetFlow, readFlow, registerFlows, reloadFlow, updateFlow } from './store/flows.js';
import { ERASE, iso, readHistory, type Run as StoredRun } from './store/history.js';
import { liveMembers } from './store/members.js';
import { openStore } from './store/open.js';
import { releaseObjects } from './store/origins.js';
import { readPayload } from './store/outbox.js';
import { type Db, type MessageRow, parsed } from './store/rows.js';
import type { Store } from './store/store.js';
import { dismissGaps, isNameOf, tablesFilling, tablesNamed, tablesOf } from './store/tables.js';

export type { Verification };

export interface Run extends StoredRun {
  events?: Event[];
}

export interface MessageInError extends Pick<MessageRow, 'id' | 'table' | 'kind' | 'records' | 'bytes' | 'attempts'> {
  sealedAt?: string;
  problem: Problem;
  /** Such as a Confirm BOD. */
  detail?: string;
}

/** Which messages to discard. With neither field, all of the flow's messages in Error. */
export interface Discarding {
  /** An id, or the name of a table. */
  message?: string;
  tables?: string[];
}

export type ActionOptions = CheckOptions;

export async function openControl(plan: Plan, stateDir: string): Promise<Control> {
  return new Control(plan, stateDir, await openStore(plan, stateDir));
}

/** What commands do. It all goes through the store, so it works the same beside a running publisher and without one. */
export class Control {
  constructor(
    private readonly plan: Plan,
    private readonly stateDir: string,
    private readonly store: Store,
  ) {}

  /** `members` is empty when no publisher is running, and `connections` always is. */
  async status(): Promise<PublisherReport> {
    return reportStore(this.store, this.plan, await this.members());
  }

  async isRunning(): Promise<boolean> {
    return (await this.members()).length > 0;
  }

  /** Newest first, with the flow's latest publications and consumptions under the runs that they began in. */
  async history(flow: string, limit = 100): Promise<Run[]> {
    const runs = await readHistory(this.store.db, flow, limit);
    const events = await eventsOfFlow(this.store.db, flow, limit);
    const reads = runs.filter(({ trigger }) => trigger !== ERASE);
    const byRun = groupBy(events, (event) => reads.find((run) => run.startedAt <= event.startedAt) ?? reads.at(-1));
    return runs.map((run) => ({ ...run, events: byRun.get(run) }));
  }

  async errors(flow: string): Promise<MessageInError[]> {
    const query = this.store.db.selectFrom('messages').selectAll().where('state', '=', 'Error');
    const rows = await query.where(ofFlowOrFormer(flow)).orderBy('id').execute();
    return rows.map(({ id, flow: owner, table, kind, records, bytes, attempts, sealedAt, problem, detail }) => ({
      id,
      table,
      kind,
      records,
      bytes,
      attempts,
      sealedAt: iso(sealedAt),
      problem: owner === flow ? parsed<Problem>(problem)! : formerFlowProblem(flow),
      detail: detail ?? undefined,
    }));
  }

  /** The NDJSON of a message in Error. */
  async *payload(flow: string, id: string): AsyncGenerator<Buffer> {
    if (!(await this.errors(flow)).some((message) => message.id === id)) throw unknownMessage(flow, id);
    yield* (await readPayload(this.store.db, id)).ndjson();
  }

  /** Removes messages in Error for good, and leaves a gap on their tables. Returns how many there were. */
  discard(flow: string, { message, tables }: Discarding): Promise<number> {
    return this.write(flow, async (tx) => {
      const query = tx.selectFrom('messages').select(['id', 'table']).where('state', '=', 'Error');
      const inError = await query.where(ofFlowOrFormer(flow)).execute();
      const named = inError.filter(
        ({ id, table }) => message === undefined || id === message || isNameOf(message, table),
      );
      if (message !== undefined && named.length === 0) throw unknownMessage(flow, message);
      const withoutErrors = tables?.filter((name) => !inError.some(({ table }) => isNameOf(name, table))) ?? [];
      // This throws for a name that is misspelt.
      tablesNamed(flow, await tablesOf(tx, flow), withoutErrors);
      const chosen = named.filter(({ table }) => tables?.some((name) => isNameOf(name, table)) ?? true);
      for (const { id } of chosen) await discardMessage(tx, id);
      if (message === undefined && !tables) await discardFormerQueues(tx, flow);
      return chosen.length;
    });
  }

  /** Whether the flow has a table for the object, and is not suspended. */
  async fills(flow: string, object: string): Promise<boolean> {
    if ((await tablesFilling(this.store.db, flow, object)).length === 0) return false;
    return !this.manifestOf(flow).spec.suspend && !(await readFlow(this.store.db, flow)).suspended;
  }

  /** Before a confirmed erasure, the flow must just have had a run. */
  async erase(flow: string, request: EraseRequest, options: ActionOptions): Promise<EraseReport> {
    const { erase } = await import('./engine/erase/erase.js');
    return this.alone(flow, options, (own) => erase(own, request, { ...options, isRunning: () => this.isRunning() }));
  }

  async query(flow: string, question: Question, options: ActionOptions): Promise<Answer> {
    const { query } = await import('./engine/query.js');
    return this.alone(flow, options, (own) => query(own, question, options.signal));
  }

  /** Returns how many messages went back to Pending. */
  reset(flow: string): Promise<number> {
    return this.write(flow, async (tx) => {
      await dismissGaps(tx, flow);
      return resetErrors(tx, flow);
    });
  }

  reload(flow: string, tables?: string[]): Promise<void> {
    return this.write(flow, (tx) => reloadFlow(tx, flow, tables));
  }

  /** Asks for a run, or for a continuous flow to send what it has now. Returns an id for `answer`. */
  publish(flow: string): Promise<string> {
    return this.write(flow, (tx) => addRequest(tx, { flow, action: 'publish' }));
  }

  /** Waits for a running publisher to carry out a request. */
  answer<T = { outcome: 'Complete' | 'Error' }>(
    id: string,
    signal: AbortSignal,
    onProgress?: (progress: Progress) => void,
  ): Promise<T> {
    const look = async (): Promise<T | undefined> => {
      const request = await this.store.db
        .selectFrom('requests')
        .selectAll()
        .where('id', '=', id)
        .executeTakeFirstOrThrow();
      if (request.progress) onProgress?.(JSON.parse(request.progress) as Progress);
      if (request.result !== null) return parsed<T>(request.result);
      if (!(await this.isRunning()))
        throw new Stalled('NotRunning', 'No publisher is running. The next `sluice run` carries out the request.');
      if (await this.isSeenSuspended(request.flow))
        throw new Stalled('Suspended', `Flow ${request.flow} was suspended. It carries out the request once resumed.`);
      return undefined;
    };
    return new Wakeup().until(look, signal, 200);
  }

  /**
   * Has the running publisher verify the flow. If its reader is not running, the comparison is made here, and a repair
   * is left to its next run (`queued`).
   */
  async verify(
    flow: string,
    options: ActionOptions & VerifyOptions & { onProgress?(progress: Progress): void },
  ): Promise<Verification & { queued: boolean }> {
    const { repair = false, tables, signal } = options;
    const onProgress = (progress: Progress): void => options.onProgress?.(progress);
    const ask = (): Promise<string> =>
      this.write(flow, (tx) => addRequest(tx, { flow, action: 'verify', options: { repair, tables } }));
    if (tables?.length) tablesNamed(flow, await tablesOf(this.store.db, flow), tables);
    const { members, flows } = await this.status();
    const reported = flows.find(({ name }) => name === flow)!;
    if (members.length > 0 && reported.phase !== 'Suspended') {
      return { ...(await this.answer<Verification>(await ask(), signal, onProgress)), queued: false };
    }

    const { verify } = await import('./engine/verify/verify.js');
    const result = verificationOf(
      await this.alone(flow, options, (own) => verify({ flow: own, tables, signal, onProgress })),
    );
    await this.write(flow, (tx) => updateFlow(tx, flow, { verification: summaryOf(result) }));
    const queued = repair && (result.differences > 0 || reported.tables.some(({ gap }) => gap));
    if (queued) await ask();
    return { ...result, queued };
  }

  /** Sets the stored flag, and waits for a running publisher to obey. `spec.suspend` also suspends a flow. */
  async setSuspended(flow: string, suspended: boolean, signal: AbortSignal): Promise<void> {
    await this.write(flow, (tx) => updateFlow(tx, flow, { suspended: Number(suspended) }));
    const wanted = suspended || this.manifestOf(flow).spec.suspend;
    const followed = async (): Promise<boolean> =>
      (await this.isSeenSuspended(flow)) === wanted || !(await this.isRunning());
    await new Wakeup().until(followed, signal, 200);
  }

  /**
   * Removes what the flow created in its source, and forgets its position. Undelivered messages stay. A flow that a
   * publisher is running is left suspended, or it would create everything again.
   */
  async drop(flow: string, options: ActionOptions): Promise<{ removed: string[]; suspended: boolean }> {
    const context = flowContext(this.plan, this.manifestOf(flow), options);
    const suspended = await this.isRunning();
    if (suspended) await this.setSuspended(flow, true, options.signal);
    const row = await this.write(flow, (tx) => readFlow(tx, flow));
    const former = await dropFormerSource(this.plan, context, row, options.signal);
    const removed = [...(former ?? []), ...(await dropSource(this.plan, context, options.signal))];
    await this.write(flow, async (tx) => {
      await forgetFlow(tx, flow);
      await releaseObjects(tx, flow);
      if (!suspended) await updateFlow(tx, flow, { observation: null });
    });
    return { removed, suspended };
  }

  cleanup(options: ActionOptions): Cleanup {
    return new Cleanup(this.plan, this.store, options);
  }

  close(): Promise<void> {
    return this.store.close();
  }

  private async alone<T>(flow: string, options: ActionOptions, work: (flow: Flow) => Promise<T>): Promise<T> {
    const { withFlowAlone } = await import('./engine/membership/alone.js');
    return withFlowAlone({ ...options, store: this.store, plan: this.plan }, this.manifestOf(flow), work);
  }

  private async isSeenSuspended(flow: string): Promise<boolean> {
    return parsed<Observation>((await readFlow(this.store.db, flow)).observation)?.phase === 'Suspended';
  }

  private async members(): Promise<{ id: string; name: string }[]> {
    return this.store.shared || isDirectoryHeld(this.stateDir) ? liveMembers(this.store) : [];
  }

  private manifestOf(flow: string): PublicationFlow {
    const manifest = this.plan.flows.find(({ metadata }) => metadata.name === flow);
    if (manifest && moveOrderOf(manifest).move)
      throw new Stalled('Moving', `Flow ${flow} is moving to another publisher. Try again once it is there.`);
    if (manifest) return manifest;
    const names = this.plan.flows.map(({ metadata }) => metadata.name).join(', ');
    throw new Stalled('UnknownFlow', `There is no flow ${flow}. The manifests have: ${names || 'none'}.`);
  }

  private async write<T>(flow: string, work: (tx: Db) => Promise<T>): Promise<T> {
    await this.store.transaction((tx) => registerFlows(tx, [this.manifestOf(flow)]));
    return this.store.write({ flow }, work);
  }
}

function unknownMessage(flow: string, id: string): Stalled {
  return new Stalled(
    'UnknownMessage',
    `Flow ${flow} has no message ${id} in Error. List them with: sluice errors ${flow}`,
  );
}
