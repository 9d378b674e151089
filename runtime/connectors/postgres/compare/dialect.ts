import type { ConnectionSpec } from '../../../../crds/index.js';
import { type CompareDialect, queryFailed } from '../../../kit/database/compare.js';
import { type ComparedMemo, selectedColumns, surveyCompared } from '../../../kit/database/compared-tables.js';
import type { Resolver } from '../../../model/context.js';
import { SluiceError, Transient } from '../../../model/errors.js';
import { MAX_RECORD_BYTES, rowTooLarge } from '../../../model/limits.js';
import { postgresTarget, Sessions, sqlState } from '../connection/index.js';
import { copyLines } from '../tables/copy.js';
import type { Frames } from '../tables/frames.js';
import { markOversized, selectBoundedRows, selectRows } from '../tables/select.js';
import { catalogOf } from './catalog.js';

const SETTINGS = { transaction_read_only: 'on', max_parallel_workers_per_gather: '0' };

/** By SQLSTATE: what a view or query can do wrong, such as dividing by zero or calling a function that writes. */
const OWN_FAULT = /^(2[12F]|25006|3[89]|P0)/;

export function postgresCompare(spec: ConnectionSpec, resolver: Resolver): CompareDialect {
  const sessions = new Sessions(postgresTarget(spec, resolver), { settings: SETTINGS });
  /** The tables that have shown a row too large to read. */
  const bounded = new Set<string>();
  return {
    survey: (choice, known, signal) =>
      sessions.use(signal, async (session) => surveyCompared(choice, await catalogOf(session, choice), known)),

    async *read(table, limitMs, signal) {
      const isBounded = bounded.has(table.name);
      const from = `FROM ${(table.memo as ComparedMemo).from} AS source`;
      const query = (isBounded ? selectBoundedRows : selectRows)({ ...table, columns: selectedColumns(table) }, from);
      const prelude = `SET LOCAL statement_timeout = ${Math.ceil(limitMs)}`;
      const watch = (frames: Frames): void => {
        if (!isBounded && frames.comingLength > MAX_RECORD_BYTES) throw rowTooLarge(table.name);
      };
      const copying = sessions.stream(signal, (session) =>
        copyLines(session, { query, prelude, watch, silenceMs: limitMs }),
      );
      try {
        for await (const { count, bytes } of copying)
          yield { format: 'copy', table, count, bytes: isBounded ? markOversized(bytes) : bytes };
      } catch (error) {
        const state = sqlState(error) ?? '';
        if (OWN_FAULT.test(state)) throw queryFailed(table, `SQLSTATE ${state}`);
        if (isBounded || !(error instanceof SluiceError) || error.reason !== 'RowTooLarge') throw error;
        bounded.add(table.name);
        throw new Transient('RowTooLarge', `${table.name} has a very large row, and is read again with more care.`);
      }
    },

    close: () => sessions.close(),
  };
}
