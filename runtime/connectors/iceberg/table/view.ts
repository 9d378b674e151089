import type { Field } from '../../../formats/parquet/fields.js';
import { type Claim, parseClaim, type Place } from '../../../kit/ownership.js';
import { Stalled } from '../../../model/errors.js';
import type { Version } from '../catalogs/catalog.js';
import { headOf, MAIN, type Metadata, schemaOf, STAGING } from '../format/metadata.js';
import { fieldOf } from '../format/types.js';
import { type Contents, readContents } from './contents.js';
import { Folder, foreignChange, type TableFile } from './folder.js';

/** The table properties in which Sluice keeps its state, so that it changes in the same commit as the rows. */
export const PROPERTY = {
  claim: 'sluice.claim',
  /** Followed by a flow's id. Each flow has a property of its own, so two that start together lose nothing. */
  flow: 'sluice.flow.',
  /** By field name: what stays the same when the field is renamed. */
  identities: 'sluice.identities',
  ledger: 'sluice.ledger',
  /**
   * Rises before any file is removed. A commit may add only files of the present epoch, so a file of an earlier one that
   * the table lacks is sure to stay an orphan, whatever the clocks say.
   */
  epoch: 'sluice.epoch',
  /** The time and the sequence number at which it last rose. */
  tidied: 'sluice.tidied',
};

export const IDENTITY = { variation: '#variation', timestamp: '#timestamp', rescued: '#rescued' };

/** A table without a key notes the ids of its messages where another has its tombstones. */
export const MESSAGE_FIELD: Field = { id: 2_147_483_000, name: 'message', required: true, type: { type: 'text' } };

/** A table's fields, by their roles. */
export interface Shape {
  fields: Field[];
  key: Field[];
  variation: Field;
  /** Another engine may have dropped these. */
  timestamp?: Field;
  rescued?: Field;
  /** Those of the files in the ledger. */
  ledgerFields: Field[];
}

/** A table as it was at one moment, for the length of one operation. */
export interface View extends Shape {
  version: Version;
  metadata: Metadata;
  claim: Claim;
  identities: Map<string, string>;
  epoch: number;
  folder: Folder;
  main: Contents;
  staged: Contents;
  /** The files that guard against late and repeated messages. They are in no snapshot. */
  ledger: TableFile[];
}

export async function viewOf(version: Version, place: Place, signal: AbortSignal, known: Contents[]): Promise<View> {
  const { metadata } = version;
  const { properties, location } = metadata;
  if (properties[PROPERTY.claim] === undefined)
    throw new Stalled(
      'ObjectConflict',
      `${place.what} was not created by Sluice. Set another objectName, or ${place.removal}.`,
    );
  if (metadata['format-version'] !== 2) throw foreignChange(location, `format version ${metadata['format-version']}`);
  const claim = parseClaim(properties[PROPERTY.claim]!, place);
  const identities = new Map(JSON.parse(properties[PROPERTY.identities] ?? '[]') as [string, string][]);
  const fields = schemaOf(metadata).fields.map((nested) => {
    const field = fieldOf(nested);
    if (field) return field;
    throw foreignChange(location, `the column ${nested.name}, of a type that Sluice does not write`);
  });
  const shape = shapeOf(fields, claim, identities, location);
  const epoch = Number(properties[PROPERTY.epoch] ?? 0);
  const folder = new Folder(version, epoch, shape.variation.id!, signal);
  const main = await readContents(folder, headOf(metadata, MAIN), shape.variation.id!, known);
  const staged = await readContents(folder, headOf(metadata, STAGING), shape.variation.id!, known);
  const oddity = main.manifests.find((manifest) => manifest.oddity)?.oddity;
  if (oddity) throw foreignChange(location, oddity);
  const ledger = JSON.parse(properties[PROPERTY.ledger] ?? '[]') as TableFile[];
  return { ...shape, version, metadata, claim, identities, epoch, folder, main, staged, ledger };
}

export function shapeOf(fields: Field[], claim: Claim, identities: Map<string, string>, location: string): Shape {
  const needed = (name: string): Field => {
    const field = fields.find((each) => each.name === name);
    if (field) return field;
    throw foreignChange(location, `a schema without ${name}`);
  };
  const [key, variation] = [claim.key.map(needed), needed(claim.variation)];
  const [timestamp, rescued] = [IDENTITY.timestamp, IDENTITY.rescued].map((identity) =>
    fields.find(({ name }) => identities.get(name) === identity),
  );
  return {
    fields,
    key,
    variation,
    timestamp,
    rescued,
    ledgerFields: [...(key.length > 0 ? key : [MESSAGE_FIELD]), variation],
  };
}

/** Files that were written for one view can be committed in another only if this holds. */
export const areCompatible = (a: View, b: View): boolean =>
  a.metadata['table-uuid'] === b.metadata['table-uuid'] &&
  a.metadata['current-schema-id'] === b.metadata['current-schema-id'] &&
  a.epoch === b.epoch;

export const flowsOf = ({ metadata }: View): string[] =>
  Object.keys(metadata.properties).flatMap((name) =>
    name.startsWith(PROPERTY.flow) ? name.slice(PROPERTY.flow.length) : [],
  );

/** The fields that the table has had and no longer has, or had under another name, newest first. */
export function formerFieldsOf({ metadata }: View): Field[] {
  const earlier = metadata.schemas.filter((schema) => schema !== schemaOf(metadata)).toReversed();
  return earlier.flatMap(({ fields }) => fields.flatMap((field) => fieldOf(field) ?? []));
}
