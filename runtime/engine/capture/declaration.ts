import type { Destination } from '../../model/destination.js';
import { digest } from '../../model/digest.js';
import { type Problem, problemOf, Stalled } from '../../model/errors.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Declaration, SourceTable } from '../../model/source.js';
import { stepsOf } from '../../model/transforms.js';
import { shareThread } from '../../model/turns.js';
import { recall, remember, updateFlow } from '../../store/flows.js';
import { saveSchemas } from '../../store/outbox.js';
import type { Db, FlowRow } from '../../store/rows.js';
import {
  type DeclaredTable,
  declareTables,
  openGap,
  readTable,
  type Recipe,
  requestReload,
  takenOver,
} from '../../store/tables.js';
import { readTopic } from '../../store/topics.js';
import type { TablePlan } from '../../transform/job.js';
import { mentionsOf } from '../../transform/strays.js';
import type { Flow } from '../flow.js';
import { claimTables, predecessorsOf } from '../sharing.js';
import { schemaIdOf } from '../staging.js';
import { vet, type Vetted } from './vetting.js';

export interface Judged {
  refused: Map<string, Problem>;
  verdicts: Vetted['verdicts'];
  store(tx: Db, row: FlowRow): Promise<void>;
}

/** Plans the declared tables. Refuses those that may leak, misfit their transforms, or conflict over an object. */
export async function judge(flow: Flow, declaration: Declaration, afresh: boolean): Promise<Judged> {
  const newlyFound = await checkSpelling(flow, declaration);
  const loadable = (await flow.source()).loader !== undefined;
  const refused = new Map(declaration.refused?.map(({ table, error }) => [table, problemOf(error)]));
  const refuse = (table: { name: string; captureOnly?: boolean }, error: unknown): void => {
    // The rows of a refused table are dropped, which is safe only if a load can bring them back.
    if (!loadable || table.captureOnly || !(error instanceof Stalled)) throw error;
    refused.set(table.name, problemOf(error));
  };

  const plans: TablePlan[] = [];
  const { verdicts, census } = await vet(flow, declaration, afresh);
  for (const [table, verdict] of verdicts) {
    await shareThread();
    await (verdict instanceof Stalled ? Promise.reject(verdict) : flow.plan(verdict)).then(
      (plan) => plans.push(plan),
      (error: unknown) => refuse(table, error),
    );
  }
  const documents = plans.find(({ schema }) => schema.documents);
  if (documents && !flow.traits.destination.takesDocuments) throw takesNoDocuments(documents.table);
  const planned = plans.map(({ table }) => table);
  const taken = await claimTables(flow, planned);
  for (const table of planned) {
    const conflict = taken.get(table.object.toLowerCase());
    if (conflict) refuse(table, conflict);
  }

  const destination = await flow.destination();
  const schemas = new Map<string, ObjectSchema>();
  const accepted: DeclaredTable[] = [];
  for (const plan of plans.filter(({ table }) => !refused.has(table.name))) {
    await shareThread();
    schemas.set(schemaIdOf(plan.schema), plan.schema);
    accepted.push({ table: plan.table, ...recipeOf(flow, destination, plan), schemaId: schemaIdOf(plan.schema) });
  }
  return {
    refused,
    verdicts,
    async store(tx, row) {
      if (census) await updateFlow(tx, flow.name, { census: JSON.stringify(census) });
      await remember(tx, flow.name, new Map(newlyFound.map((id) => [id, true])));
      await saveSchemas(tx, schemas);
      const added = await declareTables(tx, row, { accepted, refused, loadable, reshaped: earlierForm(flow, afresh) });
      for (const table of added) await takeOver(tx, flow, table);
      for (const reload of declaration.reloads ?? []) await requestReload(tx, flow.name, reload);
    },
  };
}

function takesNoDocuments({ object }: SourceTable): Stalled {
  const fix = 'Send them to an infor, kinesis, files or topic destination';
  return new Stalled(
    'DocumentsRefused',
    `${object} holds documents, which this flow's destination cannot take. ${fix}`,
  );
}

/** The gap for a changed flow whose source does not repeat its rows by itself: a topic or a REST caller. */
function earlierForm({ traits, name }: Flow, afresh: boolean): Pick<Problem, 'reason' | 'message'> | undefined {
  const { replay } = traits.source;
  if (replay !== 'Never' && (replay !== 'OnReload' || afresh)) return undefined;
  const fix =
    replay === 'Never' ? 'Publish them again or accept that, then run' : 'To send those that the topic still has, run';
  const message = `The flow has changed, and rows that were published before keep their earlier form. ${fix}: sluice reload ${name}`;
  return { reason: 'EarlierForm', message };
}

/** Reloads a table that another flow published before, or opens a gap, since changes in between were missed. */
async function takeOver(tx: Db, flow: Flow, table: SourceTable): Promise<void> {
  const [predecessor] = await predecessorsOf(tx, flow, table);
  if (predecessor === undefined) return;
  const { topic } = flow.traits.source;
  if (topic && Object.hasOwn((await readTopic(tx, topic)).expired, table.object)) {
    const message = `Data expired from topic ${topic} that flow ${predecessor} may not have consumed. Publish it again, then run: sluice reload ${flow.name}`;
    await openGap(tx, flow.name, table.name, { reason: 'DataExpired', message });
  } else if ((await readTable(tx, flow.name, table.name))?.loadable) {
    await requestReload(tx, flow.name, { table: table.name, ...takenOver(table.object), gap: true });
  }
}

/** Throws for a misspelt name. A name that was once found passes even if dropped since. Returns those newly found. */
export async function checkSpelling(flow: Flow, declaration: Declaration): Promise<string[]> {
  const mentions = await mentionsOf({ ...flow.traits, transforms: flow.manifest.spec.transforms }, declaration);
  const ids = mentions.map(({ id }) => id);
  const foundBefore = await recall(flow.db, flow.name, ids);
  const unproven = mentions.filter(({ id }) => !foundBefore.has(id));
  for (const { mistake } of unproven) if (mistake) throw mistake;
  return unproven.filter(({ found }) => found).map(({ id }) => id);
}

/** Digests of a table's destination and of its records' shape. It is reloaded when either changes. */
export function recipeOf({ traits }: Flow, { address }: Destination, { table, schema, transforms }: TablePlan): Recipe {
  const shape = digest(
    [schema.object, schema.key, schema.recordFields, table.constant],
    stepsOf(transforms),
    traits.source.shape,
    traits.destination.shape,
    ...new Set(schema.columns.flatMap(({ hashed }) => hashed ?? [])),
  );
  return { address: digest(address), shape };
}
