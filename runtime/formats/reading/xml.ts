import { MAX_COLUMNS } from '../../model/limits.js';
import { groupBy } from '../../model/lists.js';
import {
  derivedName,
  type FileRecord,
  Flaw,
  foldName,
  type Form,
  isBlank,
  MAX_ROW_BYTES,
  type Reading,
  tooWide,
} from './records.js';
import { localName, type XmlHandler, XmlParser } from './xml-parser.js';

/** What an element or attribute takes in memory beside its text. */
const NODE_WEIGHT = 256;
const TEXT = '#text';

interface Element {
  name: string;
  attributes: [name: string, value: string][];
  children: Element[];
  text: string;
}

type Property = [name: string, value: string | Element[]];

/** Neither namespace declarations nor hints for validators are data. An element with `xsi:nil` is empty anyway. */
const isData = ([name]: [string, string]): boolean => !/^xmlns(:|$)|^xsi:(nil|\w*[sS]chemaLocation)$/.test(name);
const isLeaf = ({ attributes, children }: Element): boolean => attributes.length + children.length === 0;

/** Names lose their prefixes, unless that makes two alike. An attribute that is named like a child gets an `@`. */
function propertiesOf({ attributes, children, text }: Element): Property[] {
  const elements: Property[] = [...groupBy(children, ({ name }) => name)];
  const shortened = (properties: Property[]): Property[] => {
    const alike = groupBy(properties, ([name]) => localName(name));
    return properties.map(([name, value]) => [alike.get(localName(name))!.length > 1 ? name : localName(name), value]);
  };
  const taken = new Set(attributes.length > 0 ? elements.map(([name]) => localName(name).toLowerCase()) : []);
  return [
    ...shortened(attributes).map(([name, value]): Property => [
      taken.has(name.toLowerCase()) ? `@${name}` : name,
      value,
    ]),
    ...shortened(elements),
    ...(isBlank(text) ? [] : [[TEXT, text] as Property]),
  ];
}

function jsonOf(value: Property[1]): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (value.length > 1) return `[${value.map((element) => jsonOf([element])).join()}]`;
  const [element] = value as [Element];
  if (isLeaf(element)) return JSON.stringify(element.text || null);
  const members = propertiesOf(element).map(([name, inner]) => `${JSON.stringify(name)}:${jsonOf(inner)}`);
  return `{${members.join()}}`;
}

/** Gathers the elements at `rowPath`, and turns each into a record. */
class Rows implements XmlHandler {
  readonly parser = new XmlParser(this);
  private records: FileRecord[] = [];
  private readonly steps: string[];
  private readonly expected: Set<string>;
  /** The names of the open elements above a row. */
  private readonly path: string[] = [];
  /** The row that is being read, and its open descendants. */
  private readonly elements: Element[] = [];
  private line = 0;
  private weight = 0;
  private isChildless = false;
  /** There is a row, or an empty element where the rows would be. */
  private isPathFound = false;

  constructor(private readonly reading: Reading) {
    this.steps = reading.rowPath!.split('/').filter(Boolean);
    this.expected = new Set(reading.expected.map(foldName));
  }

  take(): FileRecord[] {
    return this.records.splice(0);
  }

  end(): void {
    this.parser.end();
    if (!this.isPathFound) throw new Flaw(undefined, `it has no element ${this.reading.rowPath}. Correct rowPath`);
  }

  open(name: string, given: Record<string, string>): void {
    const { elements } = this;
    if (elements.length === 0) {
      this.path.push(name);
      this.isChildless = true;
      if (!this.isAt(this.steps)) return;
      [this.line, this.weight, this.isPathFound] = [this.parser.line, 0, true];
    }
    const attributes = Object.entries(given).filter(isData);
    const element: Element = { name, attributes, children: [], text: '' };
    for (const [attribute, value] of attributes) this.weigh(NODE_WEIGHT + attribute.length + value.length);
    this.weigh(NODE_WEIGHT + name.length);
    elements.at(-1)?.children.push(element);
    elements.push(element);
  }

  text(text: string): void {
    const element = this.elements.at(-1);
    // The indentation between children is no text.
    if (element === undefined || (isBlank(text) && element.children.length > 0)) return;
    this.weigh(NODE_WEIGHT / 4 + text.length);
    element.text += text;
  }

  close(): void {
    const element = this.elements.pop();
    if (this.elements.length > 0) return;
    if (element) this.records.push(this.recordOf(element));
    else if (this.isChildless && (this.path.length === 1 || this.isAt(this.steps.slice(0, -1))))
      this.isPathFound = true;
    this.isChildless = false;
    this.path.pop();
  }

  /** A path matches at any depth, unless it begins with a slash. A step without a prefix matches in any namespace. */
  private isAt(steps: string[]): boolean {
    const above = this.path.length - steps.length;
    if (steps.length === 0 || above < 0 || (above > 0 && /^\/(?!\/)/.test(this.reading.rowPath!))) return false;
    return steps.every((step, at) => [this.path[above + at], localName(this.path[above + at]!), '*'].includes(step));
  }

  private weigh(weight: number): void {
    if ((this.weight += weight) <= MAX_ROW_BYTES) return;
    throw new Flaw(this.line, 'the row is too large to read. Set rowPath to an element within it');
  }

  private recordOf(row: Element): FileRecord {
    const { line } = this;
    const record = { line, names: [], values: [], forms: [] } as FileRecord & { forms: Form[] };
    const add = (name: string, value: string, form?: 'json'): void => {
      if (record.names.push(name) > MAX_COLUMNS) throw tooWide(line);
      record.values.push(value);
      record.forms.push(form);
    };
    for (const [name, value] of propertiesOf(row)) {
      if (/[@:]/.test(name)) derivedName(localName(name.replace('@', '')), name, line, this.reading);
      if (typeof value === 'string') {
        add(name === TEXT ? localName(row.name) : name, value);
      } else if (value.length === 1 && this.isPlain(name, value[0]!)) {
        add(name, value[0]!.text);
        for (const [attribute, text] of value[0]!.attributes)
          add(derivedName(name, `${name}_${localName(attribute)}`, line, this.reading), text);
      } else {
        add(name, jsonOf(value), 'json');
      }
    }
    return record;
  }

  /** A declared column is its element's text even if that has attributes, as in `<Amount currency="EUR">`. */
  private isPlain(name: string, element: Element): boolean {
    return isLeaf(element) || (element.children.length === 0 && this.expected.has(foldName(name)));
  }
}

export async function* readXml(text: AsyncIterable<string>, reading: Reading): AsyncGenerator<FileRecord[]> {
  const rows = new Rows(reading);
  let isEmpty = true;
  for await (const chunk of text) {
    // Editors and scripts leave blank lines above the declaration, where XML allows none.
    rows.parser.write(isEmpty ? chunk.trimStart() : chunk);
    isEmpty &&= isBlank(chunk);
    yield rows.take();
  }
  if (!isEmpty) rows.end();
}
