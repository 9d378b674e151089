import type { Database } from './database.js';

/** The parts of a JSON Schema that the lake reads. */
export interface Schema {
  type?: string | string[];
  format?: string;
  oneOf?: Schema[];
  properties?: Record<string, Schema>;
  dialect?: { separator?: string; enclosingCharacter?: string; skipLines?: number; headerLine?: number };
  'x-stream'?: boolean;
  'x-position'?: number;
  'x-dateTimeFormat'?: string;
}

export interface Indicator {
  path: string;
  value: string | number | boolean;
}

export interface Definition {
  name: string;
  type: string;
  schema: Schema;
  properties: {
    IdentifierPaths?: string[];
    VariationPath?: string;
    TimestampPath?: string;
    DeleteIndicator?: Indicator;
    ArchiveIndicator?: Indicator;
  };
}

export interface Registered extends Definition {
  subType?: string;
  lastUpdatedOn: number;
}

/** Such objects are stored and served, but need no schema and have no records to query. */
export const isDocumentType = (type: string | undefined): boolean => type === 'BOD' || type === 'ANY';

/** Object names are compared without regard to case, as Compass compares them. */
export class Catalog {
  constructor(private readonly database: Database) {}

  /** SQLite's JSON functions leave the digits of numbers as they were written. */
  put(name: string, type: string, registration: string): void {
    const json = `json_object('name', :name, 'type', :type,
      'schema', :registration -> 'schema', 'properties', json(coalesce(:registration -> 'properties', '{}')))`;
    this.database
      .prepare(`REPLACE INTO catalog VALUES (:name, :type, ${json}, :now)`)
      .run({ name, type, registration, now: Date.now() });
  }

  get(name: string): Registered | undefined {
    const row = this.database.prepare<[string], Row>('SELECT json, updated FROM catalog WHERE name = ?').get(name);
    return row && registered(row);
  }

  /** The JSON text of what was registered, or of the part at `path`. */
  verbatim({ name, subType }: Registered, path: string): string {
    const select = `
      SELECT json_patch(json, json_object('subType', ?, 'lastUpdatedOn', updated)) -> ? FROM catalog WHERE name = ?`;
    return this.database
      .prepare(select)
      .pluck()
      .get(subType ?? null, path, name) as string;
  }

  list(pattern = '*'): Registered[] {
    const select = 'SELECT json, updated FROM catalog WHERE lower(name) GLOB lower(?) ORDER BY name';
    return this.database.prepare<[string], Row>(select).all(pattern).map(registered);
  }

  remove(name: string): boolean {
    return this.database.prepare('DELETE FROM catalog WHERE name = ?').run(name).changes > 0;
  }
}

interface Row {
  json: string;
  updated: number;
}

function registered({ json, updated }: Row): Registered {
  const given = JSON.parse(json) as Pick<Definition, 'name' | 'type'> & Partial<Definition>;
  const definition = { ...given, schema: given.schema ?? {}, properties: given.properties ?? {} };
  return { ...definition, subType: subTypeOf(definition), lastUpdatedOn: updated };
}

function subTypeOf({ type, schema }: Definition): string | undefined {
  if (type === 'DSV') return schema.dialect?.separator === '\t' ? 'TSV' : 'CSV';
  return type === 'JSON' && schema['x-stream'] === true ? 'JSONStream' : undefined;
}

export interface Property {
  name: string;
  /** JSON Schema types, without `null`. */
  types: string[];
  /** From `x-dateTimeFormat`, or else `format`. */
  format?: string;
}

/** The top-level properties, in column order. */
export function propertiesOf(schema: Schema): Property[] {
  const position = (property: Schema): number => property['x-position'] ?? Number.MAX_SAFE_INTEGER;
  return Object.entries(schema.properties ?? {})
    .sort(([, left], [, right]) => position(left) - position(right))
    .map(([name, property]) => {
      const variants = [property, ...(property.oneOf ?? [])];
      return {
        name,
        types: variants.flatMap(({ type }) => type ?? []).filter((type) => type !== 'null'),
        format: variants.map((variant) => variant['x-dateTimeFormat'] ?? variant.format).find(Boolean),
      };
    });
}
