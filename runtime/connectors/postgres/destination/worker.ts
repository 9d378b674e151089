import { serving } from '../../../formats/threads.js';
import { batchOf, type Packer } from '../../../kit/tables/batch.js';
import type { Batch, Recipe } from '../../../kit/tables/dialect.js';
import { holdsOnServer } from '../../../kit/tables/values.js';
import { binaryCopyOf } from './copy-binary.js';
import { copyTextOf } from './copy-text.js';

const pack: Packer = (grid, rows, bindings) =>
  binaryCopyOf(grid, rows, bindings) ?? copyTextOf(bindings, grid.cellsOf(rows));

const tasks = {
  nothing: (_: undefined): void => {},
  batchOf: (recipe: Recipe): Batch => batchOf(recipe, { holds: (binding) => holdsOnServer(binding, true) }, pack),
};

export type Tasks = typeof tasks;

export default serving(tasks);
