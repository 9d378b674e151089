import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { millis } from '../../../crds/index.js';
import { Stalled } from '../../model/errors.js';
import { MAX_BODY_BYTES } from '../../model/limits.js';
import { groupBy, slices } from '../../model/lists.js';
import { badRequest, Refusal } from '../../model/refusal.js';
import type { Json } from '../../model/schema.js';
import type { Rows, SourceTable } from '../../model/source.js';
import { type Observation, readFlow, recall, remember, updateFlow } from '../../store/flows.js';
import { type Db, type FlowRow, parsed, type Tables } from '../../store/rows.js';
import type { TablePlan } from '../../transform/job.js';
import type { Flow } from '../flow.js';
import { assertExpressions } from '../soundness.js';
import { transform, tryStage } from '../staging.js';
import { checkSpelling } from './declaration.js';
import { Variations } from './variations.js';

const GROUP_REQUESTS = 500;
/** Bodies that may wait for the store. Callers beyond that are asked to come back. */
const WAITING_BYTES = 4 * MAX_BODY_BYTES;

export type Receipt = Pick<Tables['receipts'], 'event' | 'rows'>;

interface Request {
  batch: { rows: Rows; plan: TablePlan }[];
  key?: string;
  digest: string;
  resolve(receipt: Receipt): void;
  reject(error: unknown): void;
}

/** Another pod, or the flow's reader, gave out variations meanwhile. */
class Overtaken extends Error {}

/** What a request says of its body. */
type Query = Record<string, string | undefined>;

/** Makes rows of the body of a request. */
export interface Parser {
  tables: SourceTable[];
  read(body: Buffer, query?: Query): Rows[];
  /** Learns from the tables of rows that are being stored. All pods share `known`, and it returns what that becomes. */
  learn(known: Json | undefined, tables: SourceTable[]): Json;
}

/** The ledger key of what the parsers have learnt. */
const LEARNT = 'posted shapes';

/** Stages posted rows on any pod, with or without the lease. Requests that arrive during one sync share the next. */
export class PostedRows {
  private readonly waiting: Request[] = [];
  private waitingBytes = 0;
  private draining = false;
  private readonly checked = new WeakSet<SourceTable>();

  constructor(
    private readonly flow: Flow,
    private readonly parser: Parser,
  ) {}

  /** Resolves once every row of the body is synced to the store. If it rejects, none is stored or all are. */
  async accept(body: Buffer, key: string | undefined, query: Query = {}): Promise<Receipt> {
    if (this.waitingBytes > WAITING_BYTES)
      throw new Refusal(503, 'Busy', 'Too much is waiting for the store. Try again.');
    this.waitingBytes += body.length;
    try {
      const batch = await this.read(body, query);
      const meaning = Object.keys(query).length > 0 ? JSON.stringify(query) : '';
      const digest = key === undefined ? '' : createHash('sha256').update(meaning).update(body).digest('base64url');
      return await new Promise<Receipt>((resolve, reject) => {
        this.waiting.push({ batch, key, digest, resolve, reject });
        if (!this.draining) void this.drain();
      });
    } finally {
      this.waitingBytes -= body.length;
    }
  }

  private async read(body: Buffer, query: Query, asItIs = false): Promise<Request['batch']> {
    const parts = this.parser.read(body, query);
    const batch: Request['batch'] = [];
    try {
      for (const rows of parts) batch.push({ rows, plan: await this.planOf(rows.table) });
      return batch;
    } catch (error) {
      if (asItIs) throw error;
      // A column that only earlier requests had may be what the transforms refuse.
      this.parser.learn(undefined, []);
      return this.read(body, query, true);
    }
  }

  /** Only a request shows which columns an object has, so the transforms are checked against each new set of them. */
  private async planOf(table: SourceTable): Promise<TablePlan> {
    const { flow, checked } = this;
    if (!checked.has(table)) {
      await assertExpressions(flow.manifest);
      await checkSpelling(flow, { tables: [table, ...this.parser.tables] });
    }
    checked.add(table);
    return flow.plan(table).catch(refuse);
  }

  private async drain(): Promise<void> {
    this.draining = true;
    while (this.waiting.length > 0) {
      const group = this.nextGroup();
      await this.commit(group).catch((error: unknown) => {
        if (error instanceof Overtaken) this.waiting.unshift(...group);
        else for (const request of group) request.reject(error);
      });
    }
    this.draining = false;
  }

  /** A group never holds an idempotency key twice, so that a retry finds the receipt of the first try. */
  private nextGroup(): Request[] {
    const keys = new Set<string>();
    const repeat = this.waiting.findIndex(({ key }) => key !== undefined && keys.size === keys.add(key).size);
    return this.waiting.splice(0, Math.min(repeat < 0 ? Infinity : repeat, GROUP_REQUESTS));
  }

  private async commit(group: Request[]): Promise<void> {
    const { flow } = this;
    const { variation: seen } = await readFlow(flow.db, flow.name);
    const requests = await this.withoutRepeats(group);
    if (requests.length === 0) return;
    const variations = new Variations(seen);
    const stamped = requests.flatMap(({ batch }) => batch.map(({ rows, plan }) => variations.stamp(rows, plan)));
    const outputs = await transform(flow, 'changes', stamped);
    const last = millis(flow.traits.source.groupingTime!) === 0;
    const byVariation = groupBy(outputs, (output) => output.variation);
    const parcels = requests.map(({ batch }) => ({
      outputs: stamped.splice(0, batch.length).flatMap((part) => byVariation.get(part.variation) ?? []),
      last,
    }));

    let receipts: Receipt[] = [];
    const after = async (tx: Db, row: FlowRow, events: number[]): Promise<void> => {
      if (row.variation !== seen) throw new Overtaken();
      if (isRetiring(flow, row)) throw new Refusal(503, 'NotRunning', `Flow ${flow.name} is being deleted.`);
      await updateFlow(tx, flow.name, { variation: variations.highest });
      await this.learn(tx, requests);
      receipts = requests.map(({ batch }, index) => ({
        event: events[index]!,
        rows: batch.reduce((sum, { rows }) => sum + rows.count, 0),
      }));
      const kept = requests.flatMap(({ key, digest }, index) =>
        key === undefined ? [] : { flow: flow.name, key, digest, at: Date.now(), ...receipts[index]! },
      );
      for (const rows of slices(kept)) await tx.insertInto('receipts').values(rows).execute();
    };
    if (!(await tryStage(flow, { outputs, parcels, after }))) {
      throw new Refusal(
        503,
        'StoreFull',
        "The flow's share of the store is full. Try again later, or raise state.size.",
      );
    }
    for (const [index, request] of requests.entries()) request.resolve(receipts[index]!);
  }

  private async learn(tx: Db, requests: Request[]): Promise<void> {
    const { name, edition } = this.flow;
    const tables = new Set(requests.flatMap(({ batch }) => batch.map(({ plan }) => plan.table)));
    const stored = (await recall(tx, name, [LEARNT])).get(LEARNT) as { edition: string; known: Json } | undefined;
    const known = this.parser.learn(stored?.edition === edition ? stored.known : undefined, [...tables]);
    const learnt = { edition, known };
    if (!isDeepStrictEqual(learnt, stored)) await remember(tx, name, new Map([[LEARNT, learnt]]));
  }

  /** Answers the requests whose `Idempotency-Key` has a receipt, and returns the others. */
  private async withoutRepeats(group: Request[]): Promise<Request[]> {
    const keys = group.flatMap(({ key }) => key ?? []);
    if (keys.length === 0) return group;
    const query = this.flow.db.selectFrom('receipts').selectAll().where('flow', '=', this.flow.name);
    const receipts = new Map((await query.where('key', 'in', keys).execute()).map((receipt) => [receipt.key, receipt]));
    return group.filter((request) => {
      const receipt = receipts.get(request.key as string);
      if (receipt?.digest === request.digest) request.resolve(receipt);
      else if (receipt)
        request.reject(new Refusal(409, 'KeyReused', 'This Idempotency-Key came with another body before.'));
      return !receipt;
    });
  }
}

/** Whether the store shows the flow as deleted. Another pod may know first, and would not deliver later rows. */
function isRetiring({ manifest }: Flow, row: FlowRow): boolean {
  const observed = parsed<Observation>(row.observation);
  return (observed?.phase === 'Deleting' || observed?.phase === 'Deleted') && observed.uid === manifest.metadata.uid;
}

function refuse(error: unknown): never {
  throw error instanceof Stalled ? badRequest(error.message) : error;
}
