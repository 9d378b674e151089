import { PositionLost, Stalled } from '../../model/errors.js';
import { traitsOfAll } from '../../model/plan.js';
import type { Batch } from '../../model/source.js';
import { VOID_MARKER } from '../../model/void-marker.js';
import { countUndelivered } from '../../store/deliveries.js';
import { readEvent } from '../../store/events.js';
import { recall, remember, startAfresh } from '../../store/flows.js';
import { type Db, definitionOf } from '../../store/rows.js';
import { Fenced } from '../../store/store.js';
import { openGap, readTable, tablesOf } from '../../store/tables.js';
import type { TablePlan } from '../../transform/job.js';
import type { Flow } from '../flow.js';
import { awaitReadable } from '../ranking.js';
import { coWritersOf } from '../sharing.js';
import type { Transformed } from '../staging.js';
import { flush } from './capture.js';
import type { HeldRows } from './held-rows.js';

/** This ledger key is set while a source reads rows for the second time. */
const REPEATING = 'repeating';
/** Allows for a destination whose clock is behind ours. */
const CLOCK_SLACK_MS = 3_600_000;

/** An upper bound on the variations staged for a table, and when its last record was staged. */
type Mark = { variation: number; at: number };

const markKey = (table: string): string => `appended:${table}`;

type Provenance = Pick<Batch, 'consumed' | 'writtenAt'>;

interface Reader {
  lease: number;
  afresh: boolean;
  wasRepeating: boolean;
  signal: AbortSignal;
  rankAbove(variation: number): void;
}

/** Whether the flow's last reader ended while it read rows for the second time. */
export async function wasRepeating(db: Db, flow: string): Promise<boolean> {
  return (await recall(db, flow, [REPEATING])).size > 0;
}

/**
 * Keeps the rows of objects without a key from being appended twice, wherever the destination can be read back. A store
 * that is behind the destination stops the flow, and a source that reads its rows again adds only those that are missing.
 */
export class Appending {
  private readonly checked = new Set<string>();
  private readonly held = new Map<string, HeldRows>();
  /** The tables whose records tell when they reached the source, so that a new one never equals an old one. */
  private readonly dated = new Set<string>();
  /** The tables that the source reads again until it has caught up. */
  private repeated: Set<string> | 'all';
  private isRepeatStored = false;
  private wasInterrupted: boolean;

  constructor(
    private readonly flow: Flow,
    private readonly reader: Reader,
  ) {
    this.repeated = reader.afresh ? 'all' : new Set();
    this.wasInterrupted = reader.wasRepeating;
  }

  repeat(table: string): void {
    if (this.repeated !== 'all') this.repeated.add(table);
    this.checked.delete(table);
  }

  /** Checks a table without a key against its destination. Call it before the table's rows get their variations. */
  async check(plan: TablePlan): Promise<void> {
    const { flow, reader } = this;
    const { table, schema } = plan;
    if (schema.key.length > 0 || this.checked.has(table.name)) return;
    const { readBack } = await flow.destination();
    this.checked.add(table.name);
    const isRepeated = this.repeated === 'all' || this.repeated.has(table.name);
    if (!readBack) {
      if (isRepeated && schema.origin !== VOID_MARKER.origin) await this.showRepeat(table.name);
      return;
    }
    if (isRepeated) {
      await this.awaitDelivery(table.name);
      await awaitReadable(flow, readBack, reader.signal);
      const highest = await readBack.highestVariation(schema, reader.signal);
      reader.rankAbove(highest);
      const calculated = plan.transforms.flatMap(({ calculatedFields = {} }) => Object.keys(calculatedFields));
      const dating = schema.columns.find(({ name }) => name === table.arrivalColumn);
      if (dating && !calculated.includes(dating.name)) this.dated.add(table.name);
      const { HeldRows } = await import('./held-rows.js');
      this.held.set(table.name, new HeldRows(readBack, highest, calculated));
      return;
    }
    // It is unknown which rows the interrupted reader had matched, so everything is read again.
    if (this.wasInterrupted) {
      await flow.write((tx) => startAfresh(tx, flow.name), reader.lease);
      throw new Fenced();
    }
    const since = Math.max(0, Math.min((await this.markOf(plan)).at, Date.now()) - CLOCK_SLACK_MS);
    const highest = await readBack.highestVariation(schema, reader.signal, since);
    // Another flow may have appended meanwhile.
    if (highest <= (await this.markOf(plan)).variation) return;
    throw new PositionLost(
      'StoreBehind',
      `${schema.object} has no key, and holds rows that this flow's store knows nothing of, as after the store was ` +
        `restored or lost. To add only the rows that it lacks, run: sluice reload ${flow.name}`,
    );
  }

  /** Leaves out the records that the destination holds. Call it in the order read. */
  async withoutHeld(outputs: Transformed[], { consumed, writtenAt }: Provenance): Promise<Transformed[]> {
    if (this.held.size === 0) return outputs;
    const isPassedOn = consumed !== undefined;
    const matching = { isPassedOn, exactly: isPassedOn && (await this.keepsVariations(consumed.event)), writtenAt };
    const kept: Transformed[] = [];
    for (const output of outputs) {
      const held = output.kind === 'failed' ? undefined : this.held.get(output.table);
      const pieces = (await held?.without(output, matching, this.reader.signal)) ?? output.pieces;
      if (pieces.length > 0) kept.push({ ...output, pieces });
    }
    return kept;
  }

  /** Stores how far appending has got. Call it while staging, with the outputs from before `withoutHeld`. */
  async store(tx: Db, outputs: Transformed[]): Promise<void> {
    const { name } = this.flow;
    if (!this.isRepeatStored && (this.repeated === 'all' || this.held.size > 0)) {
      await remember(tx, name, new Map([[REPEATING, true]]));
      this.isRepeatStored = true;
    }
    await this.mark(
      tx,
      outputs.map(({ table }) => table).filter((table) => this.checked.has(table)),
    );
  }

  /** The source has staged all that it has, so whatever follows is new. */
  async caughtUp(): Promise<void> {
    const { flow } = this;
    if (this.isRepeatStored || this.wasInterrupted) {
      await flow.write(async (tx) => {
        for (const [table, held] of this.held) await this.conclude(tx, table, held);
        // Mark even the tables that gave no rows, since their rows in the destination are now accounted for.
        const tables = this.repeated === 'all' || this.wasInterrupted ? await tablesOf(tx, flow.name, 'Live') : [];
        await this.mark(
          tx,
          tables.filter((row) => definitionOf(row).key.length === 0).map(({ name }) => name),
        );
        await remember(tx, flow.name, new Map([[REPEATING, null]]));
      }, this.reader.lease);
    }
    this.close();
    this.repeated = new Set();
    this.isRepeatStored = this.wasInterrupted = false;
  }

  private async mark(tx: Db, tables: string[]): Promise<void> {
    if (tables.length === 0) return;
    // A topic's subscriber passes on the variations of other flows.
    const highest = tx.selectFrom('flows').select(({ fn }) => fn.max<number>('variation').as('variation'));
    const at = Date.now();
    const mark: Mark = { variation: Math.max((await highest.executeTakeFirstOrThrow()).variation, at * 1000), at };
    await remember(tx, this.flow.name, new Map(tables.map((table) => [markKey(table), mark])));
  }

  close(): void {
    for (const held of this.held.values()) held.close();
    this.held.clear();
    this.dated.clear();
  }

  private async showRepeat(table: string): Promise<void> {
    const { flow, reader } = this;
    const message =
      'It has no key and its destination cannot be read back, so the rows that went there before have gone again, ' +
      `under new variations if they are from files or a lake. See to them there, then run: sluice reset ${flow.name}`;
    flow.log.warn({ table, reason: 'RowsRepeated' }, message);
    await flow.write((tx) => openGap(tx, flow.name, table, { reason: 'RowsRepeated', message }), reader.lease);
  }

  /** Logs the result of a second reading, and opens a gap unless every row is proven to have been matched rightly. */
  private async conclude(tx: Db, table: string, held: HeldRows): Promise<void> {
    const { name, log } = this.flow;
    const { leftOut, added, lookalikes, predated } = held.counts;
    log.info({ table, leftOut, added }, 'Read again, and left out the rows that the destination holds');
    const doubts: string[] = [];
    if (held.mayHaveDoubled((await readTable(tx, name, table))!.revision > 0)) {
      doubts.push(
        `It holds rows that the source no longer gives, so of the ${added} rows added, some may be there in another ` +
          `form. Check the object, or remove it and reload to have it filled anew.`,
      );
    }
    if (lookalikes > 0 && !this.dated.has(table)) {
      const hint = predated > 0 ? ` For ${predated}, the file was written after the equal row was published.` : '';
      doubts.push(
        `${lookalikes} rows were left out because the destination holds equal ones. That is right unless the source ` +
          `has lost those and these are new.${hint} Give new ones to the source again, a file under another name.`,
      );
    }
    if (doubts.length === 0) return;
    const message = `It has no key. ${doubts.join(' ')} Then run: sluice reset ${name}`;
    await openGap(tx, name, table, { reason: 'RowsInDoubt', message });
  }

  /** Whether the event's publisher repeats rows under their old variations. Files and lakes get new ones. */
  private async keepsVariations(event: number): Promise<boolean> {
    const { db, pod } = this.flow;
    const publisher = (await readEvent(db, event))?.flow;
    return traitsOfAll(pod.plan).find(({ name }) => name === publisher)?.source.replay !== 'Itself';
  }

  private async awaitDelivery(table: string): Promise<void> {
    const { flow, reader } = this;
    await flush(flow, reader.signal);
    const row = await readTable(flow.db, flow.name, table);
    if (!row || (await countUndelivered(flow.db, row)) === 0) return;
    throw new Stalled(
      'Undelivered',
      `${table} has no key, so it is read again only once its messages in Error are delivered or discarded. See: sluice errors ${flow.name}`,
    );
  }

  /** The highest mark among all flows that append to the table's object. */
  private async markOf({ table }: TablePlan): Promise<Mark> {
    const { flow } = this;
    const others = (await coWritersOf(flow.db, flow, table)).filter(({ gone }) => !gone);
    const marks: Mark[] = [{ variation: 0, at: 0 }];
    for (const { name } of [flow, ...others])
      marks.push(...((await recall(flow.db, name, [markKey(table.name)])).values() as Iterable<Mark>));
    return marks.reduce((highest, mark) => (mark.variation > highest.variation ? mark : highest));
  }
}
