import type { CheckReport } from '../../runtime/check.js';
import type { Findings, Unclaimed } from '../../runtime/cleanup.js';
import type { Discarding, MessageInError, Run, Verification } from '../../runtime/control.js';
import type { EraseReport, EraseRequest } from '../../runtime/engine/erase/erase.js';
import type { Answer, Question } from '../../runtime/engine/query.js';
import type { VerifyOptions } from '../../runtime/engine/verify/verify.js';
import type { FlowReport, OrphanReport, TableReport } from '../../runtime/model/status.js';
import { BadInput } from '../terminal/exit.js';
import type { Display } from '../terminal/progress.js';
import { matcherOf } from './selector.js';

/** As much of a flow's report as is known when no pod answers. */
export interface FlowView extends Partial<Omit<FlowReport, 'phase' | 'outbox' | 'tables'>> {
  name: string;
  /** Set where several namespaces are shown. */
  namespace?: string;
  phase: string;
  outbox?: Partial<FlowReport['outbox']>;
  tables: (Partial<Omit<TableReport, 'phase'>> & { name: string; phase: string })[];
}

export interface StatusView {
  /** The publishers that are running. */
  members: string[];
  flows: FlowView[];
  orphans: OrphanReport[];
}

/** Requested: it is carried out later. */
export interface Result {
  flow: string;
  outcome: 'Done' | 'Requested' | 'Failed';
  message: string;
}

/** Queued: the repair waits for the flow's next run. */
export type Verified = Verification & { queued: boolean };

/** What commands act on: manifests with a state directory, or a namespace of a cluster. */
export interface Target {
  readonly namespace: string;
  readonly flows: { name: string; labels?: Record<string, string> }[];
  /** Without `flows`, all of them and every connection. */
  check(flows?: string[]): Promise<CheckReport>;
  status(): Promise<StatusView>;
  history(flow: string, limit: number): Promise<Run[]>;
  errors(flow: string): Promise<MessageInError[]>;
  /** Writes the records of a message in Error to standard output. */
  printPayload(flow: string, id: string): Promise<void>;
  discard(flow: string, which: Discarding): Promise<Result>;
  erase(flow: string, request: EraseRequest): Promise<EraseReport>;
  query(flow: string, question: Question): Promise<Answer>;
  publish(flows: string[], wait: boolean): Promise<Result[]>;
  reload(flow: string, tables?: string[]): Promise<Result>;
  reset(flow: string): Promise<Result>;
  setSuspended(flow: string, suspended: boolean): Promise<Result>;
  drop(flow: string): Promise<Result>;
  orphans(): Promise<Findings>;
  dropOrphan(orphan: Unclaimed): Promise<Result>;
  forgetOrphan(name: string): Promise<Result>;
  verify(flow: string, options: VerifyOptions): Promise<Verified>;
  close(): Promise<void>;
}

export interface Session {
  display: Display;
  signal: AbortSignal;
}

export interface Choice {
  /** A name may be that of a flow which no longer exists. */
  mayBeGone: boolean;
  /** The selector need not match any. */
  mayBeNone?: boolean;
}

/** The named flows and those that match the selector. With neither, all of them. */
export function chooseFlows(
  { flows }: Pick<Target, 'flows'>,
  names: string[],
  selector?: string,
  choice?: Choice,
): string[] {
  const all = flows.map(({ name }) => name);
  const unknown = names.find((name) => !all.includes(name));
  if (unknown !== undefined && !choice?.mayBeGone)
    throw new BadInput(`There is no flow ${unknown}. The flows are: ${all.join(', ') || 'none'}.`);
  if (selector === undefined) return names.length > 0 ? [...new Set(names)] : all;

  const matches = matcherOf(selector);
  const selected = flows.filter(({ labels = {} }) => matches(labels)).map(({ name }) => name);
  if (selected.length === 0 && !choice?.mayBeNone) throw new BadInput(`No flow has labels that match ${selector}.`);
  return [...new Set([...names, ...selected])];
}
