import { stringify } from 'yaml';
import { GROUP, KINDS, type Kind } from '../index.js';
import { definitionOf, jsonSchemaOf } from './definitions.js';
import { reference } from './reference.js';

/** The content of every generated file, by its path in the repository. */
export function generatedFiles(): Map<string, string> {
  const files = new Map([['docs/reference.md', reference()]]);
  for (const kind of Object.keys(KINDS) as Kind[]) {
    const name = `${GROUP}_${KINDS[kind].plural}.yaml`;
    // Kubernetes reads YAML 1.1, in which more bare words mean true and false.
    const yaml = stringify(definitionOf(kind), { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });
    const definition = `# Written by \`npm run generate\` from the schemas in crds/.\n${yaml}`;
    files.set(`crds/${name}`, definition);
    files.set(`charts/sluice/files/crds/${name}`, definition);
    files.set(`crds/schemas/${kind.toLowerCase()}.json`, json(jsonSchemaOf(kind)));
  }
  files.set('crds/schemas/all.json', json(anyKind()));
  return files;
}

/** For files that hold several kinds. It lets those of others, such as Secrets, pass. */
function anyKind(): object {
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    allOf: Object.keys(KINDS).map((kind) => ({
      if: { not: { properties: { kind: { const: kind } }, required: ['kind'] } },
      else: { $ref: `${kind.toLowerCase()}.json` },
    })),
  };
}

function json(value: object): string {
  return `${JSON.stringify(value, undefined, 2)}\n`;
}
