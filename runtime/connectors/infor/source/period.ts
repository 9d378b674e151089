import { Stalled } from '../../../model/errors.js';
import type { Setting } from './input.js';
import { expand } from './variables.js';

/** A name that is bare, in quotes or in brackets. */
const NAME = String.raw`(?:\w+|"[^"']+"|\[[^\]']+\])`;
const SCHEMA = String.raw`(?:(?:default|"default"|\[default\])\s*\.\s*)?`;
const LAST_MODIFIED = String.raw`infor\.lastModified\([^)]*\)|\blastModified|"lastModified"|\[lastModified\]`;

const COMPARISON = new RegExp(String.raw`(${LAST_MODIFIED})\s*>=?\s*(?:TIMESTAMP\s+)?('?)\$\{WATERMARK\}\2`, 'gi');
const ONE_OBJECT = new RegExp(
  String.raw`^(\s*SELECT\s.+?\sFROM\s+(?:${SCHEMA}${NAME}|infor\.\w+\('[^']+'\))(?:\s+(?:AS\s+)?\w+)??)` +
    String.raw`(?:\s+WHERE\s(.+?))?(\s+ORDER\s+BY\s[^']+?)?[\s;]*$`,
  'is',
);
/** Matches SQL that combines several records, and comments, which could hide an added condition. */
const NOT_ROW_BY_ROW =
  /.\bSELECT\b|\b(JOIN|GROUP|HAVING|DISTINCT|TOP|LIMIT|OFFSET|FETCH|OVER)\b|\b(COUNT\w*|SUM|AVG|MIN|MAX|\w*AGG|STD\w+|VAR(_|IANCE)\w*)\s*\(|--|\/\*/is;

const OBJECT_READ = new RegExp(String.raw`\b(?:FROM|JOIN)\s+(?:infor\.\w+\(\s*'([^']+)'|${SCHEMA}(${NAME}))`, 'gi');

/** The objects that a query names after FROM or JOIN. */
export function objectsOf(setting: Setting): string[] {
  const found = queryFor(setting, 0, 0).matchAll(OBJECT_READ);
  return [...new Set([...found].map(([, argument, name]) => argument ?? name!.replace(/^["[](.*).$/s, '$1')))];
}

/** The query for one period. Bounding it at both ends makes periods meet without overlap, so that no row comes twice. */
export function queryFor({ object, spec }: Setting, from: number, until: number): string {
  const period = `BETWEEN '${new Date(from).toISOString()}' AND '${new Date(until).toISOString()}'`;
  const query = withWatermark(object.query!.trim());
  const sql = query.replace(COMPARISON, (_, lastModified: string) => `${lastModified} ${period}`);
  if (sql !== query && !sql.includes('${WATERMARK}')) return expand(sql, spec.variables);
  throw new Stalled(
    'WatermarkMissing',
    `With mode: Incremental, the query of ${object.name} must take its watermark so: WHERE infor.lastModified() >= '\${WATERMARK}'`,
  );
}

/** Adds the watermark condition to a simple query of one object that lacks it. */
function withWatermark(query: string): string {
  const parts = !/\$\{WATERMARK\}/i.test(query) && !NOT_ROW_BY_ROW.test(query) && ONE_OBJECT.exec(query);
  if (!parts) return query;
  const [, head, condition, order = ''] = parts;
  return `${head} WHERE infor.lastModified() >= '\${WATERMARK}'${condition ? ` AND (${condition})` : ''}${order}`;
}
