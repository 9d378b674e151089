import pLimit from 'p-limit';
import type { TestLake } from '../support/lake.js';
import type { TestDatabase } from '../support/postgres.js';
import type { Row } from '../support/records.js';
import { ROLLED_BACK, type Table, TABLES } from './workload.js';

// It shares no code with the product: one side is PostgreSQL's own JSON, the other the lake's raw data objects.

export interface Verdict {
  rows: number;
  records: number;
  findings: string[];
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Numbers become the strings of their digits. A lossless parser would take minutes over the large values. */
function parseRecords(ndjson: string): Row[] {
  const quoted = ndjson.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `"${token}"`));
  return quoted
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

export async function check(database: TestDatabase, lake: TestLake): Promise<Verdict> {
  const verdict: Verdict = { rows: 0, records: 0, findings: [] };
  const headers = { authorization: `Bearer ${await lake.token()}` };
  const objects = `${lake.ionapi.iu}/${lake.ionapi.ti}/DATAFABRIC/datalake/v2/dataobjects`;
  const read = async ({ dl_id }: Row) => parseRecords(await (await fetch(`${objects}/${dl_id}`, { headers })).text());
  for (const table of TABLES) {
    const source = await database.query(`
      SET LOCAL TimeZone = 'UTC'; SELECT replace(to_json(t)::text, '+00:00"', 'Z"') AS json FROM ${table.name} t`);
    const rows = parseRecords(source.map(({ json }) => json).join('\n'));
    const records = (await pLimit(8).map(await lake.objects(table.name), read)).flat();
    verdict.rows += rows.length;
    verdict.records += records.length;
    verdict.findings.push(...compare(table, rows, records));
  }
  return verdict;
}

/** What is wrong with a table's records, a line for each kind of fault. */
export function compare({ name, key, steady }: Table, rows: Row[], records: Row[]): string[] {
  const keyOf = (row: Row) => key.map((column) => row[column]).join();
  // Of several records with the highest variation a reader may get any, so all of them must be right.
  const newest = new Map<string, Row[]>();
  for (const record of records) {
    const known = newest.get(keyOf(record));
    const lead = known ? BigInt(record._variation) - BigInt(known[0]._variation) : 1n;
    if (lead > 0n) newest.set(keyOf(record), [record]);
    else if (lead === 0n) known!.push(record);
  }

  const found: Record<string, string[]> = { lost: [], wrong: [], 'left over': [] };
  for (const row of rows) {
    const held = newest.get(keyOf(row)) ?? [];
    newest.delete(keyOf(row));
    const differing = Object.keys(row).filter((column) =>
      held.some((record) => (record[column] ?? null) !== row[column]),
    );
    if (held.length === 0 || held.some((record) => record._deleted)) found.lost.push(keyOf(row));
    else if (differing.length > 0) found.wrong.push(`${keyOf(row)} (${differing.join()})`);
  }
  for (const [id, held] of newest) if (held.some((record) => !record._deleted)) found['left over'].push(id);
  found['never committed'] = records.filter(({ note }) => note === ROLLED_BACK).map(keyOf);

  const findings = Object.entries(found)
    .filter(([, keys]) => keys.length > 0)
    .map(([kind, keys]) => `${name}: ${keys.length} ${kind}, such as ${keys.slice(0, 5).join('; ')}`);
  const loads = new Set(records.filter(({ id }) => id === '0').map((record) => record._variation)).size;
  return steady && loads > 1 ? [...findings, `${name}: loaded ${loads} times, which could hide a loss`] : findings;
}
