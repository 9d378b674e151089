import pLimit from 'p-limit';
import { digest } from '../../model/digest.js';
import { type Plan, PLAN_ANNOTATION, STORE_MARK_ANNOTATION } from '../../model/plan.js';
import { hasEmbeddedStore } from '../../store/embedded.js';
import { addMark, hasMark, markAfter, pruneMarks } from '../../store/marks.js';
import { Notes } from '../../store/notes.js';
import type { Db } from '../../store/rows.js';
import { type Seal, StateDirectory } from '../../store/state-directory.js';
import type { Pod } from '../flow.js';
import { type Dependants, dependantsIn, harmTo, showStoreLoss } from '../store-loss.js';

/** The store's newest mark, and how things stood then. */
interface Latest {
  mark: string;
  at: string;
  dependants: Dependants;
  /** A digest of how far they had got. */
  progress: string;
  /** Where the store was: under a DataPublisher of a cluster, or else in a state directory. */
  publisher?: string;
  seal?: Seal;
}

const latestNote = new Notes<Latest>('latest');

/**
 * Notices a store that was lost or restored, which the store cannot know by itself. Whenever a flow that depends on it
 * has taken rows, the store gets a new mark. This process, the state directory and the operator remember the last one
 * that they saw. A store that lacks one of those has gone back, and one that has left its witnesses may have.
 */
export class Witnesses {
  mark?: string;
  private progress?: string;
  /** Made for the next mark, and kept while the store fails. */
  private nextSeal?: Seal;
  private readonly inTurn = pLimit(1);
  private readonly directory: StateDirectory;
  private planned?: { plan: Plan; dependants: Dependants };

  constructor(
    private readonly pod: Pod,
    private readonly stateDir: string,
  ) {
    const { namespace, name } = pod.plan.publisher.metadata;
    this.directory = new StateDirectory(stateDir, digest(namespace, name));
  }

  /** Call it before the pod reports, since the operator then forgets the mark that it had. */
  async consult(): Promise<void> {
    const { store, plan } = this.pod;
    const ofOperator = plan.publisher.metadata.annotations?.[STORE_MARK_ANNOTATION];
    const marks = [ofOperator, await this.directory.readMark()].filter((mark) => mark !== undefined);
    const latest = await latestNote.get(store.db);
    const hasMoved = latest !== undefined && this.hasMoved(latest);
    await store.transaction(async (tx) => {
      await this.lookFor(tx, marks);
      if (hasMoved) await this.show(tx, 'The store was copied or has a new DataPublisher, so it may be a backup.');
    });
    if (marks.length === 0 && !hasMoved) await this.tellOfNoWitness(latest);
    this.mark = latest?.mark;
    this.progress = hasMoved || latest?.publisher !== this.publisher ? undefined : latest?.progress;
    await this.keep();
    await pruneMarks(store.db);
  }

  /** Checks that the store still has this process's mark, and gives it a new one if rows were taken. */
  keep(): Promise<void> {
    return this.inTurn(() => this.advance());
  }

  private async advance(): Promise<void> {
    const { store, member, log } = this.pod;
    const { dependants, publisher } = this;
    const own = this.mark ? [this.mark] : [];
    const progress = await this.progressOf(Object.keys(dependants));
    if (progress === this.progress && (await hasMark(store.db, this.mark!))) return;
    const seal = store.shared || publisher ? undefined : (this.nextSeal ??= await this.directory.newSeal());
    this.mark = await store.transaction(async (tx) => {
      await this.lookFor(tx, own);
      const mark = markAfter([this.mark, (await latestNote.get(tx))?.mark], member);
      await addMark(tx, mark);
      await latestNote.set(tx, '', { mark, at: new Date().toISOString(), dependants, progress, publisher, seal });
      return mark;
    });
    this.progress = progress;
    this.nextSeal = undefined;
    if (seal) await this.directory.removeSealsBut(seal);
    await this.directory.writeMark(this.mark).catch(({ code }: NodeJS.ErrnoException) => {
      log.warn(`Cannot write to ${this.stateDir} (${code}), so a restore of the store may go unnoticed.`);
    });
  }

  private get dependants(): Dependants {
    const { plan } = this.pod;
    if (this.planned?.plan !== plan) this.planned = { plan, dependants: dependantsIn(plan) };
    return this.planned.dependants;
  }

  /** The uid of the DataPublisher, if an operator rendered the plan. Its status holds the operator's mark. */
  private get publisher(): string | undefined {
    const { uid, annotations } = this.pod.plan.publisher.metadata;
    return annotations?.[PLAN_ANNOTATION] && uid;
  }

  private hasMoved({ seal, publisher }: Latest): boolean {
    if (seal) return hasEmbeddedStore(this.stateDir) && !this.directory.holds(seal);
    return publisher !== undefined && this.publisher !== undefined && publisher !== this.publisher;
  }

  private async progressOf(flows: string[]): Promise<string> {
    const all = this.pod.store.db.selectFrom('flows').select(['name', 'variation']);
    const rows = flows.length > 0 ? await all.where('name', 'in', flows).execute() : [];
    const variations = new Map(rows.map(({ name, variation }) => [name, variation]));
    return digest(flows.map((name) => [name, variations.get(name) ?? 0]));
  }

  /** A missing mark is added, so that one loss is shown once. */
  private async lookFor(tx: Db, marks: string[]): Promise<void> {
    for (const mark of marks) {
      if (await hasMark(tx, mark)) continue;
      await this.show(tx, 'The store was lost or restored.');
      await addMark(tx, mark);
    }
  }

  /** Includes the flows that the store knew, since they may reach a new DataPublisher after its pod has started. */
  private async show(tx: Db, cause: string): Promise<void> {
    const latest = await latestNote.get(tx);
    const extent = latest ? ` It knows what was taken until ${latest.at}.` : '';
    await showStoreLoss(tx, this.pod, { ...latest?.dependants, ...this.dependants }, cause + extent);
  }

  /** A first start cannot be told from one after everything was lost, so only the owner can judge. */
  private async tellOfNoWitness(latest: Latest | undefined): Promise<void> {
    const { store, log } = this.pod;
    const hasRun = await store.db.selectFrom('flows').select('name').where('lease', '>', 0).executeTakeFirst();
    // An earlier release left no marks.
    if (hasRun && !latest) return;
    const premise = latest
      ? `Nothing outside the store vouches for it. It knows what was taken until ${latest.at}. If it was restored, mind this.`
      : 'The store is new. If it replaces one that was lost, mind this.';
    // A new store has no snapshots that could be behind.
    for (const [flow, dependence] of Object.entries(this.dependants))
      if (latest || dependence !== 'Snapshots')
        log.warn({ flow, reason: 'NoWitness' }, `${premise} ${harmTo(flow, dependence)}`);
  }
}
