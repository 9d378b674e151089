import type { FlowContext } from '../../model/context.js';
import { linesOf, Payload } from '../../model/payload.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Feed, JsonRows, Reader, Source, SourceTable } from '../../model/source.js';
import type { Entry, Publication, TopicReader } from '../../model/topics.js';
import { VOID_MARKER, type Voiding, type VoidMarker } from '../../model/void-marker.js';

const EVENTS_AT_ONCE = 200;
/** Events up to this size are fetched together. */
const SMALL_EVENT_BYTES = 20_000;

/** Publications up to `place` are consumed, and so are the entries of the next one up to `entry`. */
type Position = { place: number; entry?: { event: number; position: number } };
type Checkpoint = Position & { topic: string; reloadedAt?: number; partial?: string[] };

export function openTopicSource(context: FlowContext): Source {
  const { name } = context.flow.spec.source.topic!;
  context.assertTopic(name);
  return {
    start: (feed) => new Subscription(name, context, feed).start(),
    check: () => Promise.resolve([]),
    close: () => Promise.resolve(),
  };
}

class Subscription implements Reader {
  readonly pollIntervalMs = 500;
  private readonly topics: TopicReader;
  private position: Position = { place: 0 };
  /** The last event there was when the flow was reloaded. */
  private reloadedAt = 0;
  /** The objects of which data had expired before the flow began. */
  private partial: string[] = [];
  private staged?: Promise<void>;
  private readonly declared: Map<string, SourceTable>;
  private readonly shapes = new Map<string, { table: SourceTable; schema: ObjectSchema }>();
  private readonly shown = new Map<string, number>();

  constructor(
    private readonly topic: string,
    private readonly context: FlowContext,
    private readonly feed: Feed,
  ) {
    this.topics = feed.topics;
    this.declared = new Map(feed.known.map((table) => [table.name, table]));
  }

  async start(): Promise<Reader> {
    const { feed } = this;
    const stored = feed.checkpoint as Checkpoint | undefined;
    if (stored?.topic === this.topic) {
      this.position = { place: stored.place, entry: stored.entry };
      this.reloadedAt = stored.reloadedAt ?? 0;
      this.partial = stored.partial ?? [];
    } else {
      // A new subscriber starts from the oldest data kept.
      const expired = await this.topics.expired(this.topic);
      this.position = { place: Math.max(0, ...Object.values(expired)) };
      this.partial = Object.keys(expired).filter((object) => object !== VOID_MARKER.object);
      if (feed.afresh) this.reloadedAt = await this.topics.lastEvent();
      await feed.stage({ checkpoint: this.checkpoint() });
    }
    this.warn();
    await feed.declare({ tables: [...this.declared.values()] });
    return this;
  }

  async catchUp(): Promise<void> {
    const lastEvent = await this.topics.lastEvent();
    for (;;) {
      const places = { after: this.position.place, upTo: lastEvent, limit: EVENTS_AT_ONCE };
      const events = await this.topics.publications(this.topic, places);
      const small = events.filter(({ storedBytes }) => storedBytes <= SMALL_EVENT_BYTES).map(({ id }) => id);
      const fetched = small.length > 1 ? await this.topics.entries(small) : [];
      await this.showGaps(this.position.place);
      for (const event of events) {
        const whole = fetched.filter((entry) => entry.event === event.id);
        await this.consume(event, whole.length > 0 ? whole : this.pages(event));
      }
      if (events.length < EVENTS_AT_ONCE) return this.staged;
    }
  }

  async close(): Promise<void> {}

  private warn(): void {
    const cause = `Some of it had expired from topic ${this.topic} before this flow began, so rows may be missing. A reload of its publisher sends them.`;
    this.feed.report({ warnings: this.partial.map((object) => `${object}: ${cause}`) });
  }

  private checkpoint(): Checkpoint {
    return { topic: this.topic, ...this.position, reloadedAt: this.reloadedAt, partial: this.partial };
  }

  private async consume(
    { id, flow, place, lastEntry }: Publication,
    entries: Iterable<Entry> | AsyncIterable<Entry>,
  ): Promise<void> {
    const done = this.position.entry?.event === id ? this.position.entry.position : -1;
    for await (const entry of entries) {
      if (entry.position <= done) continue;
      const rows = await this.rowsOf(entry, flow);
      const voids = entry.object === VOID_MARKER.object ? this.voidsIn(rows, flow) : [];
      const whole = voids.filter(({ schemaColumn }) => schemaColumn === null).map(({ object }) => object);
      if (this.partial.some((object) => whole.includes(object))) {
        this.partial = this.partial.filter((object) => !whole.includes(object));
        this.warn();
      }
      const seenBefore = id <= this.reloadedAt;
      const last = entry.position === lastEntry;
      this.position = last ? { place } : { ...this.position, entry: { event: id, position: entry.position } };
      this.staged = this.feed.stage({
        rows: [rows],
        voids: voids.map((voiding) => ({ ...voiding, seenBefore })),
        checkpoint: this.checkpoint(),
        consumed: { event: id, last },
      });
      await this.feed.ready();
    }
    // The event is empty, or it expired while it was being read.
    if (this.position.place !== place) await this.showGaps(this.position.place);
    this.position = { place };
  }

  private async *pages(event: Publication): AsyncGenerator<Entry> {
    let after = this.position.entry?.event === event.id ? this.position.entry.position : -1;
    for (;;) {
      const page = await this.topics.entries([event.id], after);
      if (page.length === 0) return;
      yield* page;
      after = page.at(-1)!.position;
    }
  }

  private async rowsOf(entry: Entry, publisher: string): Promise<JsonRows> {
    const publishers = this.publishersOf(entry.object);
    if (!this.shapes.has(entry.schemaId)) {
      const schema = await this.topics.schema(entry.schemaId);
      this.shapes.set(entry.schemaId, { schema, table: this.tableOf(schema) });
      await this.declare(this.shapes.get(entry.schemaId)!.table);
    }
    const { table, schema } = this.shapes.get(entry.schemaId)!;
    if (!publishers.includes(publisher))
      await this.declare(this.declared.get(entry.object)!, [...publishers, publisher]);
    const { variation, timestamp, deleted } = schema.recordFields;
    const incoming = { variation, timestamp, deleted: { property: deleted, value: true } };
    const { value: bytes } = await new Payload([entry]).ndjson().next();
    return { format: 'json', table, bytes: bytes as Buffer, count: entry.records, incoming };
  }

  /** Its publishers may differ in their columns, so a transform may name one that some of them lack. */
  private tableOf({
    object,
    columns,
    key,
    documents,
  }: Pick<ObjectSchema, 'object' | 'columns' | 'key' | 'documents'>): SourceTable {
    const origin = object === VOID_MARKER.object ? VOID_MARKER.origin : `topic:${this.topic}/${object}`;
    return { name: object, object, origin, columns, key, open: true, bringsVariations: key.length > 0, documents };
  }

  /** Every flow whose rows of an object this subscriber has ever read. */
  private publishersOf(object: string): string[] {
    return (this.declared.get(object)?.memo as string[] | undefined) ?? [];
  }

  /** The void markers that the publisher itself wrote. One that it only passed on says nothing about this topic. */
  private voidsIn({ bytes }: JsonRows, publisher: string): Voiding[] {
    const markers = [...linesOf(bytes as Buffer)].map((line) => JSON.parse(line.toString()) as VoidMarker);
    const own = markers.filter(({ flow }) => flow === `${this.context.flow.metadata.namespace}/${publisher}`);
    const isAlike = (a: VoidMarker, b: VoidMarker): boolean =>
      a.object === b.object && a.table === b.table && a.belowVariation === b.belowVariation;
    return own.map((marker) => ({
      ...marker,
      flows: markers.filter((other) => isAlike(marker, other)).map(({ flow }) => flow),
    }));
  }

  private declare(table: SourceTable, publishers = this.publishersOf(table.name)): Promise<void> {
    this.declared.set(table.name, { ...table, memo: publishers });
    return this.feed.declare({ tables: [...this.declared.values()] });
  }

  /** Opens a gap on each object of which something after `place` has expired. */
  private async showGaps(place: number): Promise<void> {
    const expired = await this.topics.expired(this.topic);
    for (const [object, last] of Object.entries(expired)) {
      if (last <= Math.max(place, this.shown.get(object) ?? 0)) continue;
      this.shown.set(object, last);
      if (!this.declared.has(object)) await this.declare(this.tableOf({ object, columns: [], key: [] }));
      const message = `Data expired from topic ${this.topic} before it was consumed. Publish it again, then run: sluice reload ${this.context.flow.metadata.name}`;
      await this.feed.stage({ reloads: [{ table: object, reason: 'DataExpired', message, gap: true }] });
    }
  }
}
