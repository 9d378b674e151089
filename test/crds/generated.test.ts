import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import type { Schema } from '../../crds/generate/definitions.js';
import { generatedFiles } from '../../crds/generate/files.js';

const files = generatedFiles();

test.each([...files.keys()])('%s is what `npm run generate` writes', (path) => {
  expect(readFileSync(path, 'utf8')).toBe(files.get(path));
});

function nodesOf(node: Schema, path: string): [string, Schema][] {
  return [
    [path, node],
    ...Object.entries(node.properties ?? {}).flatMap(([name, field]) => nodesOf(field, `${path}.${name}`)),
    ...(node.items ? nodesOf(node.items, `${path}[]`) : []),
    ...(node.additionalProperties ? nodesOf(node.additionalProperties, `${path}{}`) : []),
  ];
}

const nodes = [...files]
  .filter(([path]) => /^crds\/.*\.yaml$/.test(path))
  .map(([, text]) => parse(text).spec)
  .flatMap(({ names, versions }) => nodesOf(versions[0].schema.openAPIV3Schema, names.kind));
const where = (holds: (path: string, node: Schema) => unknown) =>
  nodes.filter(([path, node]) => holds(path, node)).map(([path]) => path);

test('every field has a description', () => {
  expect(nodes.length).toBeGreaterThan(300);
  expect(where((path, node) => !node.description && !/(\[]|{}|^\w+\.metadata)$/.test(path))).toEqual([]);
});

test('every field has the one type that the API server demands', () => {
  expect(where((_, node) => (typeof node.type === 'string') === Boolean(node['x-kubernetes-int-or-string']))).toEqual(
    [],
  );
});

test('the API server writes no default into a list item', () => {
  expect(where((_, node) => 'default' in node)).toContain('DataPublisher.spec.replicas');
  expect(where((path, node) => path.includes('[]') && 'default' in node)).toEqual([]);
});
