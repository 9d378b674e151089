import { isUtf8 } from 'node:buffer';
import LinkHeader from 'http-link-header';
import { CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET } from '../../../formats/ascii.js';
import { eachProperty, skipSpace, textOf, unquote } from '../../../formats/decode/json-scan.js';
import { badReply, type Headers } from '../../../kit/http/faults.js';
import { Stalled, Transient } from '../../../model/errors.js';

/** The JSON text of a record's values, by name. No number passes through a double. */
export type Fields = Map<string, string>;

type Span = [start: number, end: number];

const BOM = Buffer.from('\ufeff');
/** Where OData 4 and OData 2 have the records of a reply. */
const USUAL_RECORDS = ['value', 'd.results', 'd'];
const NOTHING = /^(null|false|0|""|\[\s*\]|\{\s*\})$/;

/** One reply to a request for a list. */
export class Page {
  private readonly bytes: Buffer;
  private readonly start: number;
  private readonly members = new Map<number, Map<string, Span>>();

  /** Throws for what is not JSON, or reports an error: it must never pass for an empty list. */
  constructor(
    body: Buffer,
    readonly url: string,
    readonly headers: Headers,
    private readonly peer: string,
  ) {
    this.bytes = body.subarray(0, BOM.length).equals(BOM) ? body.subarray(BOM.length) : body;
    this.start = skipSpace(this.bytes, 0);
    if (this.bytes[this.start] === '<'.charCodeAt(0))
      throw new Stalled('NotJson', `${peer} answered with a web page or XML. Check the path and the credentials.`);
    if (!isUtf8(this.bytes)) throw new Stalled('NotJson', `${peer} answered with text that is not UTF-8.`);
    try {
      JSON.parse(this.bytes.toString());
    } catch {
      throw badReply(peer);
    }
    const hasFailed = ['success', 'ok'].some((name) => this.text(name) === 'false');
    if (hasFailed || ['error', 'errors', 'odata.error'].some((name) => this.has(name)))
      throw new Transient('ErrorReply', `${peer} answered 200, but with an error. Make the call by hand to see it.`);
  }

  /** The fields at the top of the reply and one level below, as `links` and `links.next`. */
  get fields(): string[] {
    return [...this.membersAt(this.start)].flatMap(([name, [at]]) => [
      name,
      ...[...this.membersAt(at).keys()].map((inner) => `${name}.${inner}`),
    ]);
  }

  /** The `rel=next` of its `Link` headers. */
  get nextLink(): string | undefined {
    try {
      return LinkHeader.parse([this.headers.link ?? []].flat().join(', ')).rel('next')[0]?.uri;
    } catch {
      throw badReply(this.peer);
    }
  }

  /** Whether a field holds more than null, false, 0 or something empty. */
  has(field: string): boolean {
    const span = this.find(field, this.start);
    return span !== undefined && !NOTHING.test(this.bytes.toString('utf8', ...span));
  }

  /** A field's value, unless it is absent, null or empty. */
  text(field: string): string | undefined {
    const span = this.find(field, this.start);
    const json = span && this.bytes.toString('utf8', ...span);
    return json === undefined || json === 'null' ? undefined : textOf(json) || undefined;
  }

  *records(field: string | undefined): Generator<Fields> {
    const { bytes, peer } = this;
    const places = (field ? [field] : USUAL_RECORDS).map((name) => this.find(name, this.start)?.[0]);
    const start = [...places, ...(field ? [] : [this.start])].find((at) => bytes[at!] === OPEN_BRACKET);
    if (start === undefined) {
      const lacking = field ? `no list in the field ${field}. Check` : 'no list. Name the field that holds it in';
      throw new Stalled('NoRecords', `${peer} answered with ${lacking} records.`);
    }
    for (let at = skipSpace(bytes, start + 1); bytes[at] !== CLOSE_BRACKET;) {
      if (bytes[at] !== OPEN_BRACE)
        throw new Stalled('NoRecords', `${peer} answered with a list of other things than objects. Check records.`);
      const fields: Fields = new Map();
      const end = eachProperty(bytes, at, (nameStart, nameEnd, from, to) => {
        fields.set(unquote(bytes.toString('utf8', nameStart, nameEnd)), bytes.toString('utf8', from, to));
      });
      yield fields;
      at = skipSpace(bytes, end);
      if (bytes[at] === COMMA) at = skipSpace(bytes, at + 1);
    }
  }

  /** Dots lead into objects, unless they are part of a name, as in `@odata.nextLink`. */
  private find(field: string, at: number): Span | undefined {
    const members = this.membersAt(at);
    const whole = members.get(field);
    if (whole) return whole;
    const [name, span] = [...members].find(([each]) => field.startsWith(`${each}.`)) ?? [];
    return span && this.find(field.slice(name!.length + 1), span[0]);
  }

  private membersAt(at: number): Map<string, Span> {
    const { bytes, members } = this;
    if (members.has(at)) return members.get(at)!;
    const found = new Map<string, Span>();
    if (bytes[at] === OPEN_BRACE)
      eachProperty(bytes, at, (nameStart, nameEnd, ...span) =>
        found.set(unquote(bytes.toString('utf8', nameStart, nameEnd)), span),
      );
    members.set(at, found);
    return found;
  }
}
