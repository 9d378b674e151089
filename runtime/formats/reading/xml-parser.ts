import { SaxesParser } from 'saxes';
import { MAX_COLUMNS } from '../../model/limits.js';
import { Flaw, MAX_ROW_BYTES } from './records.js';

export const MAX_DEPTH = 100;
/** Entities may add this many characters, and as many again as the file has. */
const FREE_EXPANSION = 2 ** 20;
const MAX_ENTITY_NESTING = 10;
const MAX_DOCTYPE_LENGTH = 2 ** 20;
/** The parser starts a new string at each of these, which takes about this many bytes. */
const BREAKS = /[&\t\n\r?'"<>[\]\u0085\u2028-]/g;
const BREAK_WEIGHT = 32;
const ENTITY_DECLARATION = /<!ENTITY\s+([^\s%"']+)\s+(?:"([^"]*)"|'([^']*)')/g;
const UNDEFINED_ENTITY = 'an entity is not defined as text in the file. External entities are never read';

export interface XmlHandler {
  open(name: string, attributes: Record<string, string>): void;
  text(text: string): void;
  close(name: string): void;
}

export const localName = (name: string): string => name.slice(name.indexOf(':') + 1);

/** Streams XML within bounded memory. It expands the entities that a file defines as text, and never reads another file. */
export class XmlParser {
  private readonly parser = new SaxesParser();
  private depth = 0;
  private attributes = 0;
  /** Roughly the memory of what the parser has read and not yet handed over. */
  private held = 0;
  private allowance = FREE_EXPANSION;

  constructor(handler: XmlHandler) {
    const { parser } = this;
    const text = (content: string): void => {
      this.held = 0;
      handler.text(content);
    };
    parser.on('text', text);
    parser.on('cdata', text);
    parser.on('doctype', (doctype) => this.define(doctype));
    parser.on('attribute', () => {
      if (++this.attributes > MAX_COLUMNS) throw this.flaw(`an element has more than ${MAX_COLUMNS} attributes`);
    });
    parser.on('opentag', ({ name, attributes }) => {
      this.held = this.attributes = 0;
      if (++this.depth > MAX_DEPTH) throw this.flaw(`the XML is nested more than ${MAX_DEPTH} levels deep`);
      handler.open(name, attributes);
    });
    parser.on('closetag', ({ name }) => {
      this.depth--;
      handler.close(name);
    });
    parser.on('error', ({ message }) => {
      // After its place and its cause, a message may quote the file.
      const cause = /^\d+:\d+: ([^:.]*)/.exec(message)?.[1];
      throw this.flaw(cause === 'undefined entity' ? UNDEFINED_ENTITY : `the XML is not well-formed (${cause})`);
    });
  }

  get line(): number {
    return this.parser.line;
  }

  write(chunk: string): void {
    this.allowance += chunk.length;
    this.held += chunk.length;
    const before = this.held;
    this.parser.write(chunk);
    if (this.held >= before) this.held += BREAK_WEIGHT * (chunk.length - chunk.replace(BREAKS, '').length);
    if (this.held > MAX_ROW_BYTES) throw this.flaw('a text, tag or comment is too large to read');
  }

  end(): void {
    this.parser.close();
  }

  private flaw(cause: string): Flaw {
    return new Flaw(this.line, cause);
  }

  private define(doctype: string): void {
    if (doctype.length > MAX_DOCTYPE_LENGTH) throw this.flaw('the DOCTYPE is larger than 1 MiB');
    const { ENTITIES } = this.parser;
    let nesting = 0;
    const resolve = (_: string, name: string): string => {
      const code = name.startsWith('#') ? Number(name.replace('#', '0')) : undefined;
      const text = code === undefined ? ENTITIES[name] : code <= 0x10ffff ? String.fromCodePoint(code) : undefined;
      if (!text?.isWellFormed()) throw this.flaw(UNDEFINED_ENTITY);
      return text;
    };
    for (const [, name, double, single] of doctype.matchAll(ENTITY_DECLARATION)) {
      const value = (double ?? single)!;
      if (name! in ENTITIES) continue;
      const get = (): string => {
        if (value.includes('<')) throw this.flaw('an entity holds markup. Write it out in the file');
        this.held += value.length;
        this.allowance -= value.length + 1;
        if (this.allowance < 0 || this.held > MAX_ROW_BYTES || ++nesting > MAX_ENTITY_NESTING)
          throw this.flaw('its entities expand to much more than the file itself');
        const text = value.replaceAll(/&([^&;]+);/g, resolve);
        nesting--;
        return text;
      };
      Object.defineProperty(ENTITIES, name!, { get });
    }
  }
}
