import { parse, type ParseResult } from '@marcbachmann/cel-js';
import { z } from 'zod';

/** An entry of a CRD's `x-kubernetes-validations`. */
export interface Rule {
  /** CEL over `self`. Fields inside list items have no defaults on the API server, so guard them with `has`. */
  rule: string;
  message: string;
  /** The field to blame, such as `.replicas`. */
  fieldPath?: string;
}

/** The API server wants a field that is named like a CEL keyword escaped. */
const unescaped = (rule: string): string =>
  rule.replaceAll(/has\(self\.__(\w+)__\)/g, "('$1' in self)").replaceAll(/\.__(\w+)__/g, "['$1']");

/** The API server and Sluice evaluate the very same expressions, so they cannot disagree. */
export function withRules<T extends z.ZodType>(schema: T, ...rules: Rule[]): T {
  const checks = rules.map(({ rule, message, fieldPath }) => {
    let holds: ParseResult | undefined;
    return z.refine((self) => (holds ??= parse(unescaped(rule)))({ self }) === true, {
      message,
      path: fieldPath?.split('.').slice(1),
      when: ({ issues }) => issues.length === 0,
    });
  });
  return schema.check(...checks).meta({ ...schema.meta(), 'x-kubernetes-validations': rules });
}

/** An object of which exactly one key is set. */
export function oneOf<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<{ -readonly [Key in keyof Shape]: z.ZodOptional<Shape[Key]> }, z.core.$strict> {
  return withRules(z.strictObject(shape).partial(), exactlyOne(Object.keys(shape)));
}

export function exactlyOne(keys: string[]): Rule {
  return {
    rule: `[${keys.map((key) => `has(self.${key})`).join(', ')}].exists_one(given, given)`,
    message: `set exactly one of ${keys.join(', ')}`,
  };
}

/** A list in which no two items have the same name. */
export function namedList<T extends z.ZodType<{ name: string }>>(item: T, maxItems: number): z.ZodArray<T> {
  return z
    .array(item)
    .max(maxItems)
    .superRefine((items, context) => {
      const seen = new Set<string>();
      for (const [index, { name }] of items.entries()) {
        if (seen.has(name))
          context.addIssue({ code: 'custom', path: [index, 'name'], message: `${name} is listed twice` });
        seen.add(name);
      }
    })
    .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] });
}
