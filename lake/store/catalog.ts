import { parse, stringify } from 'lossless-json';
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
    DeleteIndicator?: Indicator;
    ArchiveIndicator?: Indicator;
  };
}

export interface Registered extends Definition {
  subType?: string;
  lastUpdatedOn: number;
}

/** Object names are compared without regard to case, as Compass compares them. */
export class Catalog {
  constructor(private readonly database: Database) {}

  put(definition: { name: string; type: string; schema: unknown; properties: unknown }): void {
    this.database
      .prepare('REPLACE INTO catalog VALUES (?, ?, ?, ?)')
      .run(definition.name, definition.type, stringify(definition), Date.now());
  }

  get(name: string): Registered | undefined {
    const row = this.row(name);
    return row && registered(row);
  }

  /** With every number as it was written, for `lossless-json` to print. */
  verbatim(name: string): Record<string, unknown> | undefined {
    const row = this.row(name);
    return row && { ...registered(row), ...(parse(row.json) as object) };
  }

  list(pattern = '*'): Registered[] {
    const select = 'SELECT json, updated FROM catalog WHERE lower(name) GLOB lower(?) ORDER BY name';
    return this.database.prepare<[string], Row>(select).all(pattern).map(registered);
  }

  remove(name: string): boolean {
    return this.database.prepare('DELETE FROM catalog WHERE name = ?').run(name).changes > 0;
  }

  private row(name: string): Row | undefined {
    return this.database.prepare<[string], Row>('SELECT json, updated FROM catalog WHERE name = ?').get(name);
  }
}

interface Row {
  json: string;
  updated: number;
}

function registered({ json, updated }: Row): Registered {
  const definition = JSON.parse(json) as Definition;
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
