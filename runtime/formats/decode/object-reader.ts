import { CLOSE_BRACE, codeOf, COMMA, QUOTE } from '../ascii.js';
import { Literal } from '../encode/output.js';
import { inWorkspace, type Workspace } from '../workspace/workspace.js';
import { Cells, NULL_CELL } from './cells.js';
import { endOfString, endOfValue, skipSpace, unquote } from './json-scan.js';

const LOWER_N = codeOf('n');

/** Reads the named properties of a workspace's objects into cells. It ends on any input, but does not validate it. */
export class ObjectReader {
  private readonly cellOf: Map<string, number>;
  private readonly table: number;

  constructor(
    private readonly space: Workspace,
    private readonly names: string[],
    private readonly onUnknown?: (name: string) => void,
  ) {
    this.cellOf = new Map(names.map((name, cell) => [name, cell]));
    this.table = space.table(names.map((name) => ({ label: new Literal(`${JSON.stringify(name)}:`) })));
  }

  /** Sets the cells from `first` on that the object at `from` has properties for, and returns where it ends. */
  read({ starts, ends }: Pick<Cells, 'starts' | 'ends'>, from: number, first = 0): number {
    const { bytes, routines, results } = this.space;
    const startsAt = starts.byteOffset + 4 * first;
    const endsAt = ends.byteOffset + 4 * first;
    // Sluice's own records, and most others, have their properties in order. Only one that is out of turn is looked up.
    for (let at = from, expected = 0; ;) {
      at = routines.readProperties(this.table, expected, this.names.length, startsAt, endsAt, at, bytes.length);
      if (bytes[at] === CLOSE_BRACE) return at + 1;
      const nameStart = skipSpace(bytes, at + 1);
      if (bytes[nameStart] !== QUOTE) return nameStart + 1;
      const nameEnd = endOfString(bytes, nameStart);
      const start = skipSpace(bytes, skipSpace(bytes, nameEnd) + ':'.length);
      const end = endOfValue(bytes, start);
      const name = unquote(bytes.toString('utf8', nameStart, nameEnd));
      const cell = this.cellOf.get(name);
      expected = cell === undefined ? results[0]! : cell + 1;
      if (cell === undefined) {
        this.onUnknown?.(name);
      } else {
        starts[first + cell] = bytes[start] === LOWER_N ? NULL_CELL : start;
        ends[first + cell] = end;
      }
      at = skipSpace(bytes, end);
      if (bytes[at] !== COMMA) return at + 1;
    }
  }
}

/** The properties that some of these lines have besides the named ones. */
export function propertiesBesides(names: string[], lines: Buffer): Set<string> {
  return inWorkspace({ text: [lines], columns: names.length }, (space) => {
    const others = new Set<string>();
    const reader = new ObjectReader(space, names, (name) => others.add(name));
    const cells = new Cells(space, names.length);
    for (let at = skipSpace(lines, 0); at < lines.length;) at = skipSpace(lines, reader.read(cells, at));
    return others;
  });
}
