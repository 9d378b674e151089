import { lstatSync, readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { GROUP, type SecretRef } from '../../crds/index.js';
import { kindOf } from './connector.js';
import type { Resolver } from './context.js';
import { Stalled } from './errors.js';
import { type Plan, PLAN_ANNOTATION } from './plan.js';

/** If `allowedPaths` is given, a path must lead into one of them. An empty list allows no path. */
export function resolverOf(plan: Plan, allowedPaths?: string[]): Resolver {
  const { namespace } = plan.publisher.metadata;
  return {
    connection({ name }, ...kinds) {
      const spec = plan.connections.find(({ metadata }) => metadata.name === name)?.spec;
      if (!spec) {
        throw new Stalled(
          'ConnectionNotFound',
          `There is no IngestionConnection ${name} in namespace ${namespace}. Create it.`,
        );
      }
      const kind = kindOf(spec);
      if (kinds.length > 0 && !kinds.includes(kind)) {
        throw new Stalled(
          'WrongConnectionKind',
          `IngestionConnection ${name} is ${kind}. Name one that is ${kinds.join(' or ')}.`,
        );
      }
      return spec;
    },

    secret({ name, key }) {
      const values = Object.hasOwn(plan.secrets, name) ? plan.secrets[name] : undefined;
      if (!values) {
        const missing = `There is no Secret ${name} in namespace ${namespace}. Create it.`;
        const isRendered = plan.publisher.metadata.annotations?.[PLAN_ANNOTATION];
        throw new Stalled('SecretNotFound', isRendered ? unseenSecret(namespace, { name, key }) : missing);
      }
      if (!Object.hasOwn(values, key)) throw new Stalled('SecretNotFound', `Secret ${name} has no key ${key}. Add it.`);
      // `echo` and editors end a value with a line break, which no URL, key or token wants.
      const value = values[key]!.trim();
      if (!value) throw new Stalled('SecretEmpty', `Key ${key} of Secret ${name} is empty. Give it a value.`);
      return value;
    },

    path(path) {
      if (!allowedPaths) return resolve(path);
      const target = followLinks(resolve(path));
      const roots = allowedPaths.flatMap((allowed) => followLinks(resolve(allowed)) ?? []);
      if (target && roots.some((root) => join(target, sep).startsWith(join(root, sep)))) return target;
      throw new Stalled(
        'PathNotAllowed',
        `${path} is not inside a volume of the publisher. Mount one there with spec.pod of DataPublisher ${plan.publisher.metadata.name}.`,
      );
    },

    tlsFile(path) {
      try {
        return readFileSync(path, 'utf8');
      } catch {
        throw new Stalled('InvalidUrl', `The URL names the file ${path}, which cannot be read.`);
      }
    },

    host: (name) => name,
  };
}

/** The operator reads only labelled Secrets, and passes on only the keys that it finds. */
function unseenSecret(namespace: string, { name, key }: SecretRef): string {
  const command = `kubectl -n ${namespace} label secret ${name} ${GROUP}/use=true`;
  return `Secret ${name} is not labelled for Sluice, does not exist or has no key ${key}. To label it, run: ${command}`;
}

/** Where a path that need not exist yet leads. Undefined if that cannot be told, as behind a dangling link. */
function followLinks(path: string): string | undefined {
  try {
    if (lstatSync(path, { throwIfNoEntry: false })) return realpathSync(path);
  } catch {
    return undefined;
  }
  const parent = followLinks(dirname(path));
  return parent && join(parent, basename(path));
}
