import { stringify } from 'lossless-json';
import type { Renames } from '../../../formats/records/properties.js';
import { admit, answersForAll, takenOverBy, type Writers } from '../../../kit/writers.js';
import type { FlowContext } from '../../../model/context.js';
import type { Prepared, Writer } from '../../../model/destination.js';
import { Stalled, Transient } from '../../../model/errors.js';
import type { ObjectSchema } from '../../../model/schema.js';
import type { Catalog, CatalogObject } from '../client/catalog.js';
import { columnsOf, noteOf, withNote } from '../client/columns.js';
import { Gate, ONE_AT_A_TIME } from '../../../kit/http/gate.js';
import { CATALOG } from '../client/protocol.js';
import { sharedBy } from '../../../kit/http/shared.js';
import { movesOf, type Property } from './properties.js';
import { assertDistinct, registrationOf } from './registration.js';

const LISTING_MS = 60_000;

const locks = sharedBy<Gate>();

/** Keeps the Catalog in step with the schemas that a flow publishes. */
export class Registrar {
  /** Cached, so that a flow of 2,000 new tables does not list the Catalog 2,000 times. */
  private listing?: { names: Map<string, string>; until: number };
  private readonly properties = new Map<string, Property[]>();
  /** The objects whose properties it has changed, until a caller has learnt of that. */
  readonly redefined = new Set<string>();

  constructor(
    private readonly catalog: Catalog,
    readonly context: FlowContext,
  ) {}

  async register(schema: ObjectSchema, signal: AbortSignal, writer?: Writer): Promise<Prepared> {
    this.checkNames(schema);
    const { url } = this.catalog.service.endpoint;
    return locks([url, schema.object.toLowerCase()], () => new Gate(ONE_AT_A_TIME)).pass(signal, async () => {
      const registered = await this.catalog.get(schema.object, signal);
      await this.assertSpelling(schema.object, registered, signal);
      const found = registered && asTakenOver(registered, schema, writer);
      const what = `The object ${schema.object} in the Data Catalog`;
      const { writers, ...prepared } = admit(found && noteOf(found, schema.object), writer, what);
      const ready = (object: CatalogObject): Prepared => {
        const properties = columnsOf(object, schema.object);
        this.properties.set(schema.object, properties);
        return { ...prepared, moved: movesOf(schema, properties) };
      };
      if (found && found === registered && this.covers(found, schema, writers)) return ready(found);
      const wanted = registrationOf(schema, this.context.flowId, found, writers);
      if (found && stringify(found.schema.properties) !== stringify(wanted.schema.properties))
        this.redefined.add(schema.object);
      await this.catalog.put(wanted, signal);
      this.listing?.names.set(schema.object.toLowerCase(), schema.object);
      // The Catalog has no conditional write, so another pod may have written at the same moment.
      const stored = await this.catalog.get(schema.object, signal);
      if (stored && this.covers(stored, schema, writers)) return ready(stored);
      throw new Transient('RegistrationLost', `The Data Catalog does not show ${schema.object} as it was registered.`);
    });
  }

  /** The columns to rename in records. The schema must have been registered first. */
  movesFor(schema: ObjectSchema): Renames {
    return movesOf(schema, this.properties.get(schema.object) ?? []);
  }

  async propertiesOf({ object }: ObjectSchema, signal: AbortSignal): Promise<Property[]> {
    const found = await this.catalog.get(object, signal);
    return found ? columnsOf(found, object) : [];
  }

  /** Whether Sluice created the object, and this flow answers for all that have registered for it. */
  async isSoleWriter({ object, origin }: ObjectSchema, signal: AbortSignal): Promise<boolean> {
    const found = await this.catalog.get(object, signal);
    const note = found && noteOf(found, object);
    return !!note?.created && note.origin === origin && answersForAll(this.context, object, note.flows, note.writers);
  }

  async isRegistered({ object }: ObjectSchema, signal: AbortSignal): Promise<boolean> {
    return (await this.names(signal)).has(object.toLowerCase());
  }

  checkNames({ object, columns, recordFields }: ObjectSchema): void {
    if (!CATALOG.objectName.test(object)) {
      throw new Stalled(
        'InvalidObjectName',
        `The Data Catalog cannot hold an object named ${object}. Set objectName to at most 100 ASCII letters, digits and "_".`,
      );
    }
    if (CATALOG.listing.test(object)) {
      throw new Stalled(
        'InvalidObjectName',
        `The Data Catalog answers with its listing when asked for an object named ${object}. Set another objectName.`,
      );
    }
    // JSON libraries drop this name from a schema.
    if (columns.some(({ name }) => name === '__proto__')) {
      throw new Stalled(
        'InvalidName',
        `The column __proto__ of ${object} cannot be registered. Use rename in transforms.`,
      );
    }
    assertDistinct(object, [...columns.map(({ name }) => name), ...Object.values(recordFields)]);
    const odd = columns.map(({ name }) => name).filter((name) => !CATALOG.queryableName.test(name));
    if (odd.length === 0) return;
    this.context.log.warn(
      { object, columns: odd },
      'Compass may not be able to query these columns. Use rename in transforms.',
    );
  }

  private covers(found: CatalogObject, schema: ObjectSchema, writers: Writers | undefined): boolean {
    const wanted = registrationOf(schema, this.context.flowId, found, writers);
    const essence = (object: CatalogObject): unknown =>
      stringify([Object.keys(object.schema.properties), noteOf(object, schema.object)]);
    return essence(wanted) === essence(found);
  }

  private async assertSpelling(object: string, found: CatalogObject | undefined, signal: AbortSignal): Promise<void> {
    const spelling = found ? found.name : (await this.names(signal)).get(object.toLowerCase());
    if (spelling === undefined || spelling === object) return;
    throw new Stalled(
      'ObjectConflict',
      `The Data Catalog has ${spelling}, which the Data Lake cannot tell from ${object}. Set another objectName.`,
    );
  }

  private async names(signal: AbortSignal): Promise<Map<string, string>> {
    if (!this.listing || performance.now() > this.listing.until) {
      const names = new Map((await this.catalog.names(signal)).map((name) => [name.toLowerCase(), name]));
      this.listing = { names, until: performance.now() + LISTING_MS };
    }
    return this.listing.names;
  }
}

function asTakenOver(found: CatalogObject, schema: ObjectSchema, writer: Writer | undefined): CatalogObject {
  const note = noteOf(found, schema.object);
  const taken = note && takenOverBy(writer, note, note.flows, schema);
  if (!taken || taken === note) return found;
  const AdditionalProperties = withNote(found.properties.AdditionalProperties, taken);
  return { ...found, properties: { ...found.properties, AdditionalProperties } };
}
