import { sizeText } from '../../runtime/model/size.js';
import { isNameOf } from '../../runtime/store/tables.js';
import { withTarget } from '../targets/open.js';
import { chooseFlows } from '../targets/target.js';
import { BadInput, FAILED } from '../terminal/exit.js';
import { count, print, relative, span, table, unlistedNote } from '../terminal/format.js';
import type { TargetOptions } from '../terminal/options.js';
import { report } from './act.js';

export async function check(names: string[], options: TargetOptions): Promise<void> {
  const { selector } = options;
  const found = await withTarget(options, (target) =>
    target.check(names.length > 0 || selector !== undefined ? chooseFlows(target, names, selector) : undefined),
  );
  const services = [
    ...found.stores.map(({ name, problem }) => ({ what: `store of ${name}`, problem })),
    ...found.connections.flatMap(({ name, services }) =>
      services.map(({ service, problem }) => ({ what: `connection ${name} (${service})`, problem })),
    ),
  ];
  const checks = [
    ...services.map(({ what, problem }) => ({
      what,
      problems: problem ? [problem] : [],
      warnings: [],
      unlistedTables: [],
    })),
    ...found.flows.map(({ name, ...findings }) => ({ what: `flow ${name}`, ...findings })),
  ];
  const failures = checks.filter(({ problems }) => problems.length > 0).length;
  const lines = checks.flatMap(({ what, problems, warnings, unlistedTables }) => [
    `${problems.length > 0 ? 'FAILED' : 'ok    '}  ${what}`,
    ...problems.map(({ reason, message }) => `        ${reason}: ${message}`),
    ...warnings.map((warning) => `        warning: ${warning}`),
    ...(unlistedTables.length > 0 ? [`        note: ${unlistedNote(unlistedTables)}`] : []),
  ]);
  const warned = checks.flatMap(({ warnings }) => warnings).length;
  const passed = warned > 0 ? `The flows can run, with ${count(warned, 'warning')} above.` : 'All is ready.';
  const verdict = failures > 0 ? `${failures} of ${count(checks.length, 'check')} failed.` : passed;
  print(options, { ok: failures === 0, ...found }, [...lines, '', verdict].join('\n'));
  if (failures > 0) process.exitCode = FAILED;
}

export async function history(names: string[], options: TargetOptions & { limit: number }): Promise<void> {
  const runs = await withTarget(options, (target) =>
    gather(chooseFlows(target, names, options.selector), (flow) => target.history(flow, options.limit)),
  );
  const rows = runs.flatMap((run) =>
    [{ ...run, table: undefined }, ...run.tables].map((part) => [
      run.flow,
      part.startedAt.replace(/\.\d+/, ''),
      part.endedAt && span((Date.parse(part.endedAt) - Date.parse(part.startedAt)) / 1000),
      ...(part.table === undefined ? [run.trigger, run.outcome, '(all)'] : ['', '', part.table]),
      part.records,
      part.deletes,
      sizeText(part.bytes),
    ]),
  );
  const header = ['FLOW', 'STARTED', 'TOOK', 'TRIGGER', 'OUTCOME', 'TABLE', 'RECORDS', 'DELETES', 'SIZE'];
  const events = runs
    .flatMap((run) => run.events ?? [])
    .map(({ flow, id, type, status, startedAt, rows, failedRows }) => [
      flow,
      id,
      type,
      status,
      startedAt.replace(/\.\d+/, ''),
      rows,
      failedRows,
    ]);
  const tables = [table(header, rows)];
  if (events.length > 0) tables.push(table(['FLOW', 'EVENT', 'TYPE', 'STATUS', 'STARTED', 'ROWS', 'FAILED'], events));
  print(options, runs, runs.length > 0 ? tables.join('\n\n') : 'Nothing has run yet.');
}

export async function errors(
  names: string[],
  options: TargetOptions & { payload?: string; discard?: string | true; all?: boolean; table?: string[] },
): Promise<void> {
  await withTarget(options, async (target) => {
    const flows = chooseFlows(target, names, options.selector);
    const { payload, discard, all, table: tables } = options;
    if (discard === true && !all && !tables)
      throw new BadInput('Say what to discard: a message, --table NAME or --all.');
    if (all && discard === undefined) throw new BadInput('--all goes with --discard.');
    if ((payload ?? discard) !== undefined && flows.length !== 1)
      throw new BadInput('Name the one flow that the message is of.');
    if (payload !== undefined) return target.printPayload(flows[0]!, payload);
    if (discard !== undefined)
      return report(options, [
        await target.discard(flows[0]!, { message: discard === true ? undefined : discard, tables }),
      ]);

    const found = await gather(flows, (flow) => target.errors(flow));
    const messages = found.filter((each) => tables?.some((name) => isNameOf(name, each.table)) ?? true);
    const listing = table(
      ['FLOW', 'MESSAGE', 'TABLE', 'RECORDS', 'SIZE', 'SEALED', 'ATTEMPTS', 'REASON'],
      messages.map((each) => [
        each.flow,
        each.id,
        each.table,
        each.records,
        sizeText(each.bytes),
        relative(each.sealedAt),
        each.attempts,
        `${each.problem.reason}: ${each.problem.message}`,
      ]),
    );
    const details = messages.flatMap(({ id, detail }) => (detail ? `${id}:\n${detail}` : []));
    print(options, messages, messages.length > 0 ? [listing, ...details].join('\n\n') : 'No message is in Error.');
  });
}

/** One flow at a time, since on a cluster each starts a process in a pod. */
async function gather<T>(flows: string[], read: (flow: string) => Promise<T[]>): Promise<(T & { flow: string })[]> {
  const all: (T & { flow: string })[] = [];
  for (const flow of flows) for (const item of await read(flow)) all.push({ flow, ...item });
  return all;
}
