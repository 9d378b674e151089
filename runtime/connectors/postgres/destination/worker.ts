import { rowsOf } from '../../../formats/records/cells.js';
import { serving } from '../../../formats/threads.js';
import { batchOf, type Packer } from '../../../kit/tables/batch.js';
import type { Batch, Recipe } from '../../../kit/tables/dialect.js';
import { holdsOnServer } from '../../../kit/tables/values.js';
import { binaryCopyOf } from './copy-binary.js';
import { copyTextOf } from './copy-text.js';

const pack: Packer = (lines, columns, bindings) =>
  binaryCopyOf(lines, columns, bindings) ?? copyTextOf(bindings, rowsOf(lines, columns));

const tasks = {
  batchOf: (recipe: Recipe): Batch => batchOf(recipe, { holds: (binding) => holdsOnServer(binding, true) }, pack),
};

export type Tasks = typeof tasks;

export default serving(tasks);
