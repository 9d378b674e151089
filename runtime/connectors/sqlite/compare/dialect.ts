import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { type CompareDialect, queryFailed } from '../../../kit/database/compare.js';
import { type ComparedMemo, selectedColumns, surveyCompared } from '../../../kit/database/compared-tables.js';
import { IdleConnections } from '../../../kit/idle-connections.js';
import { Stalled, Transient } from '../../../model/errors.js';
import { abortable } from '../../../model/waiting.js';
import { SqliteFile } from '../connection/index.js';
import { catalogOf } from './catalog.js';
import type { Answer, Order } from './reader.js';

export function sqliteCompare(path: string): CompareDialect {
  const idle = new IdleConnections<ReaderProcess>();
  return {
    async survey(choice, known, signal) {
      const file = new SqliteFile(path, { readonly: true });
      try {
        return await surveyCompared(choice, await catalogOf(file, choice, signal), known);
      } finally {
        file.close();
      }
    },

    async *read(table, _limitMs, signal) {
      const reader = idle.take(({ isAlive }) => isAlive) ?? new ReaderProcess();
      const kill = (): void => reader.close();
      signal.addEventListener('abort', kill);
      let answer: Answer | undefined;
      try {
        let asking = reader.ask({ path, from: (table.memo as ComparedMemo).from, columns: selectedColumns(table) });
        while ((answer = await abortable(asking, signal)).rows) {
          asking = reader.ask('More');
          asking.catch(() => undefined);
          yield { format: 'values', table, count: answer.rows.length, rows: answer.rows };
        }
      } finally {
        signal.removeEventListener('abort', kill);
        if (answer && !answer.rows) idle.keep(reader);
        else reader.close();
      }
      if (answer.code) throw queryFailed(table, answer.code);
      if (answer.problem)
        throw new (answer.problem.stalled ? Stalled : Transient)(answer.problem.reason, answer.problem.message);
    },

    close: () => idle.close(),
  };
}

/** Nothing can interrupt the driver within a statement. So it runs in a process of its own, which can be ended. */
class ReaderProcess {
  private readonly child: ChildProcess;
  private readonly ended = new AbortController();

  constructor() {
    const program = createRequire(import.meta.url).resolve('#sqlite-reader');
    this.child = fork(program, { serialization: 'advanced', stdio: 'ignore', execArgv: [] });
    const end = (): void => this.ended.abort(new Transient('ReaderEnded', 'The process that reads SQLite has ended.'));
    this.child.on('error', end).on('exit', end);
  }

  get isAlive(): boolean {
    return !this.ended.signal.aborted;
  }

  async ask(order: Order): Promise<Answer> {
    this.child.send(order);
    return (await abortable(once(this.child, 'message'), this.ended.signal))[0] as Answer;
  }

  close(): void {
    this.child.kill('SIGKILL');
  }
}
