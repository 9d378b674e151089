export type ColumnKind = 'Bit' | 'Geometry' | 'LongText' | 'Binary';

export interface TableEntry {
  name: string;
  objectName?: string;
  schemaColumn?: string;
  key?: string[];
  cursor?: string;
  query?: string;
  includeRelated?: boolean;
}

/** The part of a `database` source that says what to publish. */
export interface TableChoice {
  tables: TableEntry[];
  excludeTables?: string[];
  excludeColumnTypes?: ColumnKind[];
}

export interface TableName {
  /** Empty where the engine has no schemas. */
  schema: string;
  name: string;
}

export const NAME_PART = /"(?:[^"]|"")*"|[^.]+/g;

export function qualifiedName({ schema, name }: TableName): string {
  const parts = schema ? [schema, name] : [name];
  return parts.map((part) => (/[."*]/.test(part) ? `"${part.replaceAll('"', '""')}"` : part)).join('.');
}

/** The inverse of `qualifiedName`. */
export function parseName(qualified: string): TableName {
  const [name = '', schema = ''] = (qualified.match(NAME_PART) ?? []).map(unquoted).toReversed();
  return { schema, name };
}

export function objectOf({ objectName = '{table}' }: TableEntry, { schema, name }: TableName): string {
  return objectName.replace(/\{(schema|table)\}/g, (_, part) => (part === 'table' ? name : schema));
}

export function unquoted(part: string): string {
  return part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part;
}
