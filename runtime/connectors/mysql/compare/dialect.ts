import type { ConnectionSpec } from '../../../../crds/index.js';
import { OVERSIZED } from '../../../formats/flaws.js';
import { flawOf } from '../../../formats/mysql/result.js';
import { type CompareDialect, queryFailed } from '../../../kit/database/compare.js';
import { type ComparedMemo, selectedColumns, surveyCompared } from '../../../kit/database/compared-tables.js';
import type { Resolver } from '../../../model/context.js';
import { MAX_RECORD_BYTES } from '../../../model/limits.js';
import type { SourceTable, ValueRows } from '../../../model/source.js';
import { MysqlRefusal, MysqlSession, mysqlTarget } from '../connection/index.js';
import { selectList, withCharsets } from '../tables/flaws.js';
import { cellOf } from '../tables/values.js';
import { catalogOf } from './catalog.js';

const PAGE_BYTES = 500_000;

export function mysqlCompare(spec: ConnectionSpec, resolver: Resolver): CompareDialect {
  const target = mysqlTarget(spec, resolver);
  async function open(signal: AbortSignal): Promise<MysqlSession> {
    const session = await MysqlSession.open(target, signal);
    await session.query('SET SESSION TRANSACTION READ ONLY');
    // Past this length GROUP_CONCAT cuts its result short, with no more than a warning.
    await session.query(`SET group_concat_max_len = ${MAX_RECORD_BYTES + 1}`);
    return session;
  }
  return {
    async survey(choice, known, signal) {
      const session = await open(signal);
      try {
        return await surveyCompared(choice, await catalogOf(session, target, choice), known);
      } finally {
        await session.close();
      }
    },

    async *read(table, limitMs, signal) {
      const ending = new AbortController();
      const session = await open(AbortSignal.any([signal, ending.signal]));
      try {
        const [version] = (await session.query<[string]>('SELECT VERSION()'))[0]!;
        const seconds = Math.ceil(limitMs / 1000);
        const limit = version.includes('MariaDB')
          ? `max_statement_time = ${seconds}`
          : `max_execution_time = ${seconds * 1000}`;
        await session.query(`SET ${limit}, net_write_timeout = ${seconds}`);
        yield* pagesOf(session, table);
        await session.close();
      } catch (error) {
        throw error instanceof MysqlRefusal ? queryFailed(table, error.code) : error;
      } finally {
        ending.abort();
      }
    },

    close() {},
  };
}

async function* pagesOf(session: MysqlSession, table: SourceTable): AsyncGenerator<ValueRows> {
  const from = `FROM ${(table.memo as ComparedMemo).from} AS source`;
  const columns = await withCharsets(session, { ...table, columns: selectedColumns(table) }, from);
  const { list, noted } = selectList(columns, table.derivesKey ? columns.map(({ name }) => name) : table.key);
  for await (const page of session.pages(`SELECT ${list.join(', ')} ${from}`, PAGE_BYTES)) {
    const rows = page.map((cells) => {
      const row = columns.map((column, place) => {
        const cell = cells[place]!;
        return cell && cell.length > MAX_RECORD_BYTES ? OVERSIZED : cellOf(cell, column);
      });
      for (const [index, place] of noted.entries()) row[place] = flawOf(cells[columns.length + index]!) ?? row[place]!;
      return row;
    });
    yield { format: 'values', table, count: rows.length, rows };
  }
}
