import type { Cells } from '../formats/decode/cells.js';
import { Output } from '../formats/encode/output.js';
import type { Workspace } from '../formats/workspace/workspace.js';
import { PIECE_BYTES } from '../model/payload.js';
import type { Form } from './template.js';

export const OUTPUT_BYTES = 2 * PIECE_BYTES;

/** Has a routine write the properties of a form whose values are usual ones, which takes a third of the time. */
export class UsualProperties {
  readonly out: Output;
  /** The output's first buffer. A large row makes it move to one that the routine cannot reach. */
  private readonly reachable: Buffer;
  private readonly table: number;

  constructor(
    private readonly space: Workspace,
    readonly form: Form,
  ) {
    this.out = new Output((this.reachable = space.buffer(OUTPUT_BYTES)));
    this.table = space.table(
      form.slots.map(({ cell, encode, prefix }) => ({ cell, kind: encode.kind, label: prefix })),
    );
  }

  /** Writes the slots from `first` on, and returns the first that it has left to its encoder. */
  write(out: Output, { input, starts, ends }: Cells, first: number): number {
    const { space, reachable, table, form } = this;
    if (input !== space || out.bytes !== reachable) return first;
    const base = reachable.byteOffset;
    const next = space.routines.writeProperties(
      table,
      first,
      form.slots.length,
      starts.byteOffset,
      ends.byteOffset,
      base + out.length,
      base + OUTPUT_BYTES,
    );
    out.length = space.results[0]! - base;
    return next;
  }
}
