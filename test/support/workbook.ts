import { buffer } from 'node:stream/consumers';
import { ZipFile } from 'yazl';

const RELATIONSHIPS = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
const MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"';

/** The styles of `workbookOf`, for a cell's attribute `s`. */
export const STYLE = { date: 1, datetime: 2, time: 3, fiveDigits: 4, money: 5 };
const STYLES = `<styleSheet ${MAIN}>
  <numFmts>
    <numFmt numFmtId="164" formatCode="dd\\.mm\\.yyyy\\ hh:mm"/><numFmt numFmtId="165" formatCode="00000"/>
    <numFmt numFmtId="166" formatCode="#,##0.00\\ &quot;days&quot;;[Red]\\-0.00"/>
  </numFmts>
  <cellStyleXfs><xf numFmtId="14"/></cellStyleXfs>
  <cellXfs>${[0, 14, 164, 46, 165, 166].map((id) => `<xf numFmtId="${id}"/>`).join('')}</cellXfs>
</styleSheet>`;

/** Text, a number, nothing, or the XML of a cell after its reference. */
type Cell = string | number | null | { xml: string };

export function sheetOf(rows: Cell[][]) {
  const restOf = (cell: NonNullable<Cell>) => {
    if (typeof cell === 'object') return cell.xml;
    return typeof cell === 'number' ? `><v>${cell}</v>` : `t="inlineStr"><is><t>${cell}</t></is>`;
  };
  const cellsOf = (cells: Cell[], line: number) =>
    cells.map((cell, at) => (cell === null ? '' : `<c r="${String.fromCharCode(65 + at)}${line}" ${restOf(cell)}</c>`));
  return rows.map((cells, at) => `<row r="${at + 1}">${cellsOf(cells, at + 1).join('')}</row>`).join('');
}

/** An .xlsx file with these sheets, each given as the XML of its rows. */
export function workbookOf(sheets: Record<string, string>, { texts = '', is1904 = false } = {}) {
  const names = Object.keys(sheets);
  const links = (...targets: [id: string, type: string, target: string][]) =>
    `<Relationships>${targets.map(([id, type, to]) => `<Relationship Id="${id}" Type="${RELATIONSHIPS}/${type}" Target="${to}"/>`).join('')}</Relationships>`;
  const parts = {
    '_rels/.rels': links(['main', 'officeDocument', 'xl/workbook.xml']),
    'xl/workbook.xml': `<workbook ${MAIN} xmlns:r="${RELATIONSHIPS}"><workbookPr date1904="${+is1904}"/>
      <sheets>${names.map((name, at) => `<sheet name="${name}" r:id="s${at}"/>`).join('')}</sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': links(
      ['styles', 'styles', 'styles.xml'],
      ['texts', 'sharedStrings', '/xl/sharedStrings.xml'],
      ...names.map((_, at): [string, string, string] => [`s${at}`, 'worksheet', `worksheets/${at}.xml`]),
    ),
    'xl/styles.xml': STYLES,
    'xl/sharedStrings.xml': `<sst ${MAIN}>${texts}</sst>`,
    ...Object.fromEntries(
      names.map((name, at) => [
        `xl/worksheets/${at}.xml`,
        `<worksheet ${MAIN}><sheetData>${sheets[name]}</sheetData></worksheet>`,
      ]),
    ),
  };
  const zip = new ZipFile();
  for (const [path, xml] of Object.entries(parts)) zip.addBuffer(Buffer.from(xml), path);
  zip.end();
  return buffer(zip.outputStream);
}
