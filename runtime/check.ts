import type { Logger } from 'pino';
import { flowContext, openDestination, openSource } from './engine/context.js';
import { checkConnection } from './engine/membership/checks.js';
import { assertExpressions, assertSchedules } from './engine/soundness.js';
import type { FlowContext } from './model/context.js';
import { type Problem, problemOf } from './model/errors.js';
import { type Plan, traitsOf } from './model/plan.js';
import type { SourceTable } from './model/source.js';
import { referencesOf } from './model/references.js';
import type { FlowReport, ServiceCheck } from './model/status.js';
import { isStoreCurrent } from './store/open.js';
import { mentionsOf } from './transform/strays.js';

export interface CheckOptions {
  log: Logger;
  signal: AbortSignal;
  allowedPaths?: string[];
}

export interface CheckReport {
  /** The shared stores, and any other that cannot be read, by the name of their publisher. */
  stores: { name: string; problem?: Problem }[];
  connections: { name: string; services: ServiceCheck[] }[];
  flows: ({ name: string } & Findings)[];
}

interface Findings {
  problems: Problem[];
  warnings: string[];
  /** Tables of its database that no flow of these manifests lists. */
  unlistedTables: string[];
}

export interface CheckScope {
  /** By default all. */
  flows?: string[];
  stateDir?: string;
  /** Asked only where reading the store changes nothing. */
  status?(): Promise<{ flows: FlowReport[] }>;
}

/** Checks the store, the connections, and each flow's two sides and present state. It changes nothing. */
export async function checkPlan(plan: Plan, options: CheckOptions, scope: CheckScope = {}): Promise<CheckReport> {
  const chosen = plan.flows.filter(({ metadata }) => scope.flows?.includes(metadata.name) ?? true);
  const used = chosen.flatMap(({ spec }) => referencesOf(spec).connections);
  const connections = plan.connections
    .filter(({ metadata }) => !scope.flows || used.includes(metadata.name))
    .map(async (connection) => ({
      name: connection.metadata.name,
      services: await checkConnection(plan, connection, options),
    }));
  const { stores, reports } = await checkStore(plan, scope);
  const flows: CheckReport['flows'] = [];
  const listed = new Set(reports.flatMap(({ tables }) => tables.map(({ name }) => name)));
  for (const flow of chosen) {
    const { name } = flow.metadata;
    const { tables, ...findings } = await checkFlow(plan, flowContext(plan, flow, options), options.signal);
    for (const table of tables) listed.add(table.name);
    flows.push({ name, ...withPresent(findings, presentProblem(reports.find((report) => report.name === name))) });
  }
  for (const flow of flows) flow.unlistedTables = flow.unlistedTables.filter((name) => !listed.has(name));
  return { stores, connections: await Promise.all(connections), flows };
}

async function checkStore(
  plan: Plan,
  scope: CheckScope,
): Promise<Pick<CheckReport, 'stores'> & { reports: FlowReport[] }> {
  const { metadata, spec } = plan.publisher;
  try {
    const status = (await isStoreCurrent(plan, scope.stateDir)) ? await scope.status?.() : undefined;
    return { stores: spec.state.postgres ? [{ name: metadata.name }] : [], reports: status?.flows ?? [] };
  } catch (error) {
    return { stores: [{ name: metadata.name, problem: problemOf(error) }], reports: [] };
  }
}

/** What a publisher that no longer runs last found may have been mended since. A gap stays until it is closed. */
function presentProblem(report: FlowReport | undefined): Problem | undefined {
  if (!report || report.holder) return report?.problem;
  const gap = report.tables.find(({ phase, gap }) => phase === 'Live' && gap)?.gap;
  return gap && { reason: gap.reason, message: gap.message, stalled: true };
}

/** Adds what a flow's status says, unless the checks have found the same. Only a stall fails the flow. */
export function withPresent<T extends Findings>(findings: T, problem: Problem | undefined): T {
  if (!problem || findings.problems.some(({ reason }) => reason === problem.reason)) return findings;
  if (problem.stalled) return { ...findings, problems: [...findings.problems, problem] };
  return { ...findings, warnings: [...findings.warnings, `${problem.reason}: ${problem.message}`] };
}

async function checkFlow(
  plan: Plan,
  context: FlowContext,
  signal: AbortSignal,
): Promise<Findings & { tables: SourceTable[] }> {
  const { spec } = context.flow;
  const errors: unknown[] = [];
  const warnings: string[] = [];
  const tables: SourceTable[] = [];
  let unlistedTables: string[] = [];
  const steps = [
    async (): Promise<void> => {
      await assertExpressions(context.flow);
      const source = await openSource(plan, context);
      try {
        errors.push(...(await source.check(signal)));
        const declaration = (await source.survey?.(signal)) ?? { tables: [] };
        tables.push(...declaration.tables);
        unlistedTables = declaration.unlisted ?? [];
        warnings.push(...(declaration.warnings ?? []));
        errors.push(...(await misfits(plan, declaration.tables, context)).map(({ error }) => error));
        const mentions = await mentionsOf({ ...spec, ...traitsOf(plan, context.flow) }, declaration);
        errors.push(...mentions.flatMap(({ mistake }) => mistake ?? []));
      } finally {
        await source.close();
      }
    },
    async (): Promise<void> => {
      // A table that cannot be planned is among the misfits already.
      const planned = await Promise.all(tables.map((table) => context.schemaOf(table).catch(() => undefined)));
      const schemas = planned.filter((schema) => schema !== undefined);
      const destination = await openDestination(plan, context);
      try {
        errors.push(...((await destination.check?.(schemas, signal)) ?? []));
      } finally {
        await destination.close();
      }
    },
    async (): Promise<void> => assertSchedules(context.flow),
  ];
  for (const step of steps) await step().catch((error: unknown) => errors.push(error));
  // A server that cannot be reached fails several steps in the same words.
  return {
    problems: [...new Map(errors.map(problemOf).map((problem) => [problem.message, problem])).values()],
    warnings,
    unlistedTables,
    tables,
  };
}

/** The tables that do not fit the flow's transforms or record fields, or whose names its destination cannot hold. */
export async function misfits(
  plan: Plan,
  tables: SourceTable[],
  context: FlowContext,
): Promise<{ table: string; error: unknown }[]> {
  const refused: { table: string; error: unknown }[] = [];
  const destination = await openDestination(plan, context).catch(() => undefined);
  for (const table of tables) {
    await context
      .schemaOf(table)
      .then((schema) => destination?.checkNames?.(schema))
      .catch((error: unknown) => refused.push({ table: table.name, error }));
  }
  await destination?.close();
  return refused;
}
