import { posix } from 'node:path';
import { getFormatInfo } from 'numfmt';
import { Flaw } from '../records.js';
import { localName, type XmlHandler } from '../xml-parser.js';
import type { Archive } from './archive.js';

/** What the texts and styles of a workbook may take in memory. Each counts for its length and for its place in a list. */
const MAX_WEIGHT = 160 * 2 ** 20;
const TEXT_WEIGHT = 48;
const ELEMENT_WEIGHT = 256;

/** How a number is shown, where that changes what it means. A number stands for that many digits with leading zeros. */
export type Style = 'date' | 'datetime' | 'time' | number | undefined;

/** The formats that have a number in place of a pattern, the East Asian ones included. */
const BUILT_IN: [style: Style, ...ranges: [number, number][]][] = [
  ['date', [14, 17], [27, 31], [34, 36], [50, 58]],
  ['datetime', [22, 22]],
  ['time', [18, 21], [32, 33], [45, 47]],
];

export interface Sheet {
  name: string;
  path?: string;
  isHidden: boolean;
}

/** What the sheets of a workbook share. */
export interface Book {
  sheets: Sheet[];
  texts: string[];
  styles: Style[];
  /** Days count from 1904, as in old workbooks from a Mac. */
  is1904: boolean;
}

type Attributes = Partial<Record<string, string>>;

/** Gathers a text from its runs, without the phonetic guides of Japanese. */
export class RichText implements XmlHandler {
  private gathered = '';
  private isInText = false;
  private isPhonetic = false;

  get length(): number {
    return this.gathered.length;
  }

  open(name: string): void {
    this.isPhonetic ||= name === 'rPh';
    this.isInText = (name === 't' || name === 'v') && !this.isPhonetic;
  }

  text(text: string): void {
    if (!this.isInText) return;
    // Excel's own limit is 32,767 characters, of which each may be escaped.
    if ((this.gathered += text).length > 2 ** 20) throw new Flaw(undefined, 'a cell has more than 1 MiB of text');
  }

  close(name: string): void {
    this.isInText = false;
    if (name === 'rPh') this.isPhonetic = false;
  }

  take(): string {
    const text = this.gathered.replaceAll(/_x([\da-f]{4})_/gi, (_, hex: string) =>
      String.fromCharCode(parseInt(hex, 16)),
    );
    this.gathered = '';
    return text.toWellFormed();
  }
}

function styleOf(id: number, pattern: string | undefined): Style {
  if (pattern === undefined)
    return BUILT_IN.find(([, ...ranges]) => ranges.some(([first, last]) => id >= first && id <= last))?.[0];
  if (/^0{2,20}$/.test(pattern)) return pattern.length;
  try {
    const { type } = getFormatInfo(pattern.slice(0, 255));
    return type === 'date' || type === 'datetime' || type === 'time' ? type : undefined;
  } catch {
    throw new Flaw(undefined, 'the workbook has a number format that cannot be read. Save the sheet as CSV');
  }
}

export async function readBook(archive: Archive): Promise<Book> {
  let weight = 0;
  const weigh = (more: number): void => {
    if ((weight += more) > MAX_WEIGHT)
      throw new Flaw(undefined, 'the workbook has more texts and styles than fit in memory. Save the sheet as CSV');
  };
  /** The attributes of a small part's elements, by `parent/name`. */
  const elementsOf = async (path: string | undefined): Promise<(place: string) => Attributes[]> => {
    const found = new Map<string, Attributes[]>();
    const parents: string[] = [];
    await archive.read(path, {
      open(name, attributes) {
        const place = `${parents.at(-1)}/${name}`;
        parents.push(name);
        if (!/\/(Relationship|sheet|workbookPr|numFmt)$|^cellXfs\//.test(place)) return;
        const entries = Object.entries(attributes).map(([key, value]) => [localName(key), value] as const);
        weigh(entries.reduce((sum, [key, value]) => sum + TEXT_WEIGHT + 2 * (key + value).length, ELEMENT_WEIGHT));
        if (!found.has(place)) found.set(place, []);
        found.get(place)!.push(Object.fromEntries(entries));
      },
      text() {},
      close: () => void parents.pop(),
    });
    return (place) => found.get(place) ?? [];
  };
  /** The paths of the parts that a part links to, by the link's id and by its kind. */
  const linksOf = async (part: string): Promise<Map<string | undefined, string>> => {
    const { dir, base } = posix.parse(part);
    const links = (await elementsOf(posix.join(dir, '_rels', `${base}.rels`)))('Relationships/Relationship');
    return new Map(
      links.flatMap(({ Id, Type = '', Target = '' }) =>
        [Id, posix.basename(Type)].map((key) => [key, posix.resolve('/', dir, Target).slice(1)] as const),
      ),
    );
  };

  const main = (await linksOf('')).get('officeDocument');
  const workbook = await elementsOf(main);
  const links = await linksOf(main!);
  const formats = links.has('styles') ? await elementsOf(links.get('styles')) : () => [];
  const patterns = new Map(formats('numFmts/numFmt').map(({ numFmtId, formatCode }) => [numFmtId, formatCode]));
  const ids = formats('cellXfs/xf').map(({ numFmtId }) => numFmtId);
  const styles = new Map([...new Set(ids)].map((id) => [id, styleOf(Number(id), patterns.get(id))]));

  const texts: string[] = [];
  const rich = new RichText();
  if (links.has('sharedStrings')) {
    await archive.read(links.get('sharedStrings'), {
      open: (name) => rich.open(name),
      text: (text) => rich.text(text),
      close(name) {
        rich.close(name);
        if (name !== 'si') return;
        weigh(TEXT_WEIGHT + 2 * rich.length);
        // A copy, since a slice would keep its whole chunk of XML in memory.
        texts.push(Buffer.from(rich.take()).toString());
      },
    });
  }
  return {
    sheets: workbook('sheets/sheet').map(({ name = '', id, state = 'visible' }) => ({
      name,
      path: links.get(id),
      isHidden: state !== 'visible',
    })),
    texts,
    styles: ids.map((id) => styles.get(id)),
    is1904: /^(1|true)$/.test(workbook('workbook/workbookPr')[0]?.date1904 ?? ''),
  };
}
