import { isDeepStrictEqual } from 'node:util';
import { PositionLost, SluiceError, Stalled } from '../../../model/errors.js';
import type { Batch, Feed, Reader, SourceTable } from '../../../model/source.js';
import type { Input, Pass } from './input.js';
import type { News, Watch } from './watch.js';

const FORMAT = 1;
type Checkpoint = { format: number; reloaded: boolean };

/** Small data objects are staged together, as a synced transaction for each would cost more than reading it. */
const GATHERED = { batches: 200, bytes: 1_900_000 };

/** A refused object is tried again after half the time that it has been refused, and at least this often. */
const LONGEST_RETRY_MS = 1_800_000;

/** Faults of the connection. They end the pass, because every object would meet them. */
const OF_THE_CONNECTION =
  /^(AuthenticationFailed|ProxyRefused|TlsFailed|DnsFailed|Unreachable|Timeout|Throttled|InvalidIonApi|OAuth2Required)$/;

/** Goes round the objects of a flow. One that cannot be read is refused, and holds up no other. */
export class LakeReader implements Reader {
  private readonly tables: Map<string, SourceTable>;
  private readonly refused = new Map<string, SluiceError>();
  private readonly retries = new Map<string, { since: number; at: number }>();
  private readonly checkpoint: Checkpoint;
  private declared?: unknown;
  /** Starts with an empty batch, so that the checkpoint is stored even if the lake has nothing. */
  private readonly gathered: Batch[] = [{}];
  private staged = Promise.resolve();

  constructor(
    private readonly feed: Feed,
    private readonly inputs: Input[],
    private readonly watch: Watch,
    readonly pollIntervalMs: number,
    private readonly notices: string[],
  ) {
    this.checkpoint = (feed.checkpoint as Checkpoint | undefined) ?? { format: FORMAT, reloaded: feed.afresh };
    if (this.checkpoint.format > FORMAT) {
      throw new Stalled('NewerFormat', "This flow's position was stored by a newer Sluice. Upgrade.");
    }
    this.tables = new Map(
      feed.known.filter((table) => inputs.some(({ name }) => name === table.name)).map((table) => [table.name, table]),
    );
  }

  async catchUp(thorough = false): Promise<void> {
    const { feed } = this;
    const pass: Pass = {
      feed,
      signal: feed.signal,
      reloaded: this.checkpoint.reloaded,
      stage: (table, batch) => this.stage(table, batch),
    };
    const passing: SluiceError[] = [];
    const attempt = async (name: string, work: () => Promise<void>): Promise<void> => {
      try {
        await work();
      } catch (error) {
        if (feed.signal.aborted || !(error instanceof SluiceError) || OF_THE_CONNECTION.test(error.reason)) throw error;
        if (error instanceof PositionLost) throw error;
        if (error instanceof Stalled) this.refuse(name, error);
        else passing.push(error);
      } finally {
        this.flush();
      }
    };

    const { due, remember } = await this.news(thorough);
    const [surveyed, readInFull]: [Input[], Input[]] = [[], []];
    for (const input of this.inputs.filter((each) => due.has(each))) {
      await attempt(input.name, async () => {
        this.keep(await input.survey(pass, this.tables.get(input.name)));
        surveyed.push(input);
      });
    }
    await this.declare();
    for (const input of surveyed) {
      await attempt(input.name, async () => {
        await input.read(pass, this.tables.get(input.name)!, due.get(input)!);
        this.refused.delete(input.name);
        this.retries.delete(input.name);
        if (due.get(input) === 0) readInFull.push(input);
      });
    }
    await this.declare();
    // Only what is stored may keep an object from being read again.
    if (remember && passing.length === 0) this.gathered.push({ remember });
    this.flush();
    await this.staged;
    for (const input of readInFull) this.watch.noteReadInFull(input);
    feed.report({ warnings: [...this.notices, ...this.inputs.flatMap(({ warning }) => warning ?? [])] });
    if (passing[0]) throw passing[0];
  }

  async close(): Promise<void> {}

  private async news(thorough: boolean): Promise<News> {
    const sound = this.inputs.filter(({ name }) => !this.refused.has(name));
    const news = await this.watch.look(sound, this.feed);
    for (const input of this.inputs) {
      const retryAt = this.retries.get(input.name)?.at ?? (this.tables.has(input.name) ? Infinity : 0);
      if (thorough || performance.now() >= retryAt) news.due.set(input, 0);
    }
    return news;
  }

  private refuse(name: string, error: Stalled): void {
    const now = performance.now();
    const since = this.retries.get(name)?.since ?? now;
    this.refused.set(name, error);
    this.retries.set(name, { since, at: now + Math.min((now - since) / 2, LONGEST_RETRY_MS) });
  }

  /** Returns whether the shape is new. If not, the old value is kept, as the engine caches its plan by identity. */
  private keep(table: SourceTable): boolean {
    const isNew = !isDeepStrictEqual(this.tables.get(table.name), table);
    if (isNew) this.tables.set(table.name, table);
    return isNew;
  }

  private async stage(table: SourceTable, batch: Batch): Promise<void> {
    // A refused table is cleared only when it stages something, or its status would flicker.
    const mended = this.refused.delete(table.name);
    if (this.keep(table) || mended) await this.declare();
    this.gathered.push(batch);
    const rows = this.gathered.flatMap((each) => each.rows ?? []);
    // What comes as values is a document, which may be large and goes alone.
    const bytes = rows.reduce((sum, each) => sum + ('bytes' in each ? each.bytes.length : Infinity), 0);
    if (this.gathered.length >= GATHERED.batches || bytes >= GATHERED.bytes) this.flush();
    await this.feed.ready();
  }

  private flush(): void {
    const batches = this.gathered.splice(0);
    if (batches.length === 0) return;
    this.staged = this.feed.stage({
      rows: batches.flatMap(({ rows }) => rows ?? []),
      reloads: batches.flatMap(({ reloads }) => reloads ?? []),
      repeats: batches.flatMap(({ repeats }) => repeats ?? []),
      remember: Object.assign({}, ...batches.map(({ remember }) => remember)),
      checkpoint: this.checkpoint,
    });
    // A failure also fails every later batch, so awaiting the last one is enough.
    this.staged.catch(() => {});
  }

  private async declare(): Promise<void> {
    this.flush();
    const tables = [...this.tables.values()].filter(({ name }) => !this.refused.has(name));
    const refused = [...this.refused].map(([table, error]) => ({ table, error }));
    const state = [tables, refused.map(({ table, error }) => [table, error.message])];
    if (isDeepStrictEqual(state, this.declared)) return;
    await this.feed.declare({ tables, refused });
    this.declared = state;
  }
}
