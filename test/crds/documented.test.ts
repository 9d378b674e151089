import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseDocuments } from '../../runtime/plan/documents.js';
import type { Fault } from '../../runtime/plan/faults.js';
import { manifestsOf, readManifests } from '../../runtime/plan/manifests.js';
import { crossCheck } from '../../runtime/plan/validate.js';

const files = ['docs', 'examples'].flatMap((root) =>
  readdirSync(root, { recursive: true, encoding: 'utf8' }).map((file) => join(root, file)),
);

// A block without an apiVersion is a fragment.
const blocks = [...readdirSync('.'), ...files]
  .filter((file) => file.endsWith('.md'))
  .flatMap((file) =>
    [...readFileSync(file, 'utf8').matchAll(/^ *```ya?ml\n(.*?)^ *```/gms)]
      .filter(([, text]) => /^ *apiVersion:/m.test(text!))
      .map(([, text], index) => ({ name: `${file}, manifest block ${index + 1}`, text: text! })),
  );

test.each(blocks)('$name is valid', ({ name, text }) => {
  const faults: Fault[] = [];
  const manifests = manifestsOf(parseDocuments(name, text, faults), faults);
  // A page may show a flow without the connections that it names.
  expect(manifests.flatMap((manifest) => crossCheck([manifest]).faults)).toEqual([]);
});

test.each(files.filter((file) => /\.ya?ml$/.test(file)))('%s is valid', async (file) => {
  expect(crossCheck(await readManifests([file])).faults).toEqual([]);
});
