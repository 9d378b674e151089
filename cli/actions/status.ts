import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { steady } from '../../operator/status/flow.js';
import { problemOf } from '../../runtime/model/errors.js';
import { withEveryNamespace, withTarget } from '../targets/open.js';
import { chooseFlows, type StatusView, type Target } from '../targets/target.js';
import { stopSignal } from '../terminal/exit.js';
import { print, printable } from '../terminal/format.js';
import type { TargetOptions } from '../terminal/options.js';
import { describeStatus } from './status-text.js';

const WATCH_MS = 2000;
const NAMESPACES_AT_ONCE = 8;

type Options = TargetOptions & { watch?: boolean; allNamespaces?: boolean };

export async function status(names: string[], options: Options): Promise<void> {
  const { watch, allNamespaces, selector } = options;
  const look = (): Promise<StatusView> =>
    allNamespaces
      ? withEveryNamespace(options, (targets) => statusOfAll(targets, names, selector))
      : withTarget(options, async (target) => statusOf(target, chooseFlows(target, names, selector)));
  const detail = allNamespaces || (watch && names.length === 0) ? 'Glance' : names.length > 0 ? 'Whole' : 'Brief';

  let report: StatusView | undefined = await look();
  if (!watch) return print(options, report, describeStatus(report, detail));
  for (let shown = ''; !stopSignal().aborted;) {
    const content = report ? JSON.stringify({ ...report, flows: report.flows.map(steady) }) : '';
    if (report && options.output === 'json') {
      if (content !== shown) console.log(JSON.stringify(report));
    } else if (report && (process.stdout.isTTY || content !== shown)) {
      console.clear();
      print(options, report, `${describeStatus(report, detail)}\n`);
    }
    shown = content;
    report = await sleep(WATCH_MS, undefined, { signal: stopSignal() }).then(look).catch(lost);
  }
}

/** A watch outlasts an outage, and does not leave the last table standing as if it were the present one. */
function lost(error: unknown): undefined {
  if (stopSignal().aborted) return;
  console.clear();
  console.error(printable(problemOf(error).message));
}

async function statusOf(target: Target, chosen: string[]): Promise<StatusView> {
  const report = await target.status();
  return { ...report, flows: report.flows.filter(({ name }) => chosen.includes(name)) };
}

async function statusOfAll(targets: Target[], names: string[], selector: string | undefined): Promise<StatusView> {
  // This throws for a name or a selector that matches in no namespace.
  chooseFlows({ flows: targets.flatMap(({ flows }) => flows) }, names, selector);
  const views = await pLimit(NAMESPACES_AT_ONCE).map(targets, async (target): Promise<StatusView> => {
    const view = await statusOf(target, chooseFlows(target, names, selector, { mayBeGone: true, mayBeNone: true }));
    return { ...view, flows: view.flows.map((flow) => ({ namespace: target.namespace, ...flow })) };
  });
  return {
    members: views.flatMap(({ members }) => members),
    flows: views.flatMap(({ flows }) => flows),
    orphans: views.flatMap(({ orphans }) => orphans),
  };
}
