import { z } from 'zod';
import { GROUP, KINDS, VERSION } from '../../crds/index.js';
import type { Api } from './api.js';

interface Schema {
  properties?: Record<string, Schema>;
  items?: Schema;
}

/** The fields that the installed CRDs lack, and that the API server would therefore drop. Anyone may read these. */
export async function missingFields(api: Api): Promise<string[]> {
  const served = await api.get<{ components: { schemas: Record<string, Schema> } }>(
    `/openapi/v3/apis/${GROUP}/${VERSION}`,
  );
  return Object.entries(KINDS).flatMap(([kind, { schema }]) => {
    const installed = served?.components.schemas[[...GROUP.split('.').reverse(), VERSION, kind].join('.')];
    const ours = z.toJSONSchema(schema.omit({ metadata: true } as never), { io: 'input', unrepresentable: 'any' });
    return lacking(ours as Schema, installed, kind);
  });
}

export function lacking(ours: Schema, installed: Schema | undefined, path: string): string[] {
  if (!installed) return [path];
  if (ours.items) return lacking(ours.items, installed.items, `${path}[]`);
  return Object.entries(ours.properties ?? {}).flatMap(([name, field]) =>
    lacking(field, installed.properties?.[name], `${path}.${name}`),
  );
}
