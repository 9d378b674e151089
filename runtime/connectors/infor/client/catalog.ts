import { parse, stringify } from 'lossless-json';
import { z } from 'zod';
import { Stalled } from '../../../model/errors.js';
import type { Service } from './service.js';

/** A JSON Schema. Its numbers are `LosslessNumber`s, so that writing it back alters none. */
export type Definition = Record<string, unknown>;

const definition = z.record(z.string(), z.unknown());

const catalogObject = z.object({
  name: z.string().optional(),
  type: z.string().default('JSON'),
  schema: z
    .looseObject({
      properties: z.record(z.string(), definition.catch({})).default({}),
      required: z.array(z.string()).optional(),
    })
    .nullish()
    .transform((schema) => schema ?? { properties: {} }),
  properties: z
    .looseObject({
      IdentifierPaths: z.array(z.string()).nullish(),
      VariationPath: z.string().nullish(),
      TimestampPath: z.string().nullish(),
      DeleteIndicator: z.object({ path: z.string(), value: z.unknown() }).nullish(),
      AdditionalProperties: definition.nullish(),
    })
    .nullish()
    .transform((properties) => properties ?? {}),
});
export type CatalogObject = z.output<typeof catalogObject>;

type DocumentObject = { name: string; type: 'BOD' | 'ANY'; schema: null; properties: null };

const listing = z.object({ objects: z.array(z.object({ name: z.string() })) });

export const pathOf = (property: string): string => `$['${property.replace(/['\\]/g, '\\$&')}']`;

/** The property that `$['name']` or `$.name` points to. A deeper path stays as it is. */
export function propertyOf(path: string): string {
  const [, , quoted, bare] = /^\$(?:\.?\[(['"])((?:\\.|(?!\1)[^\\])+)\1\]|\.([^.[]+))$/s.exec(path) ?? [];
  return quoted?.replace(/\\(.)/gs, '$1') ?? bare ?? path;
}

export class Catalog {
  constructor(
    readonly service: Service,
    private readonly registrationPath: string,
  ) {}

  async get(name: string, signal: AbortSignal): Promise<CatalogObject | undefined> {
    const reply = await this.service.call(`/object/${encodeURIComponent(name)}`, { expect: [404], signal });
    if (reply.ok) return reply.json(catalogObject, parse);
    await reply.discard();
    return undefined;
  }

  async names(signal: AbortSignal): Promise<string[]> {
    const reply = await this.service.call('/object/list', { signal });
    return (await reply.json(listing)).objects.map(({ name }) => name);
  }

  async put(object: CatalogObject | DocumentObject, signal: AbortSignal): Promise<void> {
    const reply = await this.service.call(this.registrationPath, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: stringify(object),
      expect: [400, 422],
      signal,
    });
    if (reply.ok) return reply.accept();
    await reply.discard();
    throw new Stalled(
      'SchemaRefused',
      `${this.service.peer} refuses the schema of ${object.name} (${reply.status}). Check the names of the object and its columns.`,
    );
  }

  check(signal: AbortSignal): Promise<void> {
    return this.service.confirm('/status/ping', { signal });
  }
}
