import { z } from 'zod';

const note = (description: string): z.ZodOptional<z.ZodString> => z.string().optional().describe(description);
const count = (description: string): z.ZodOptional<z.ZodInt> => z.int().optional().describe(description);

const condition = z.object({
  type: z.string().describe('What the condition is about, such as Ready.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().describe('The cause, in one word.'),
  message: z.string().describe('The cause and the fix.'),
  lastTransitionTime: z.string().describe('When the status last changed.'),
  observedGeneration: count('The generation that the condition speaks of.'),
});
export type Condition = z.output<typeof condition>;

const common = {
  observedGeneration: count('The generation that this status speaks of.'),
  conditions: z
    .array(condition)
    .optional()
    .describe('Ready, and Reconciling or Stalled while they hold. A connection has one more for each service in use.'),
};

const backlog = {
  lag: note('The age of the newest moment up to which the destination is known to be complete, rounded down.'),
  errors: count('Messages in Error.'),
};

export const publisherStatus = z.object({
  ...common,
  ...backlog,
  replicas: count('The number of pods.'),
  readyReplicas: count('The number of pods that are ready.'),
  selector: note('The label selector of the pods.'),
  store: note('Embedded or Postgres.'),
  storeMark: note('The last mark seen in the store. Pods that do not find it there know that it was lost or restored.'),
  flows: count('The number of flows that it runs.'),
  service: note('The Service of the REST API, on port 8080.'),
  orphans: z
    .array(
      z.object({
        name: z.string().describe('As `sluice orphans --drop` takes it.'),
        flow: z.string().describe('The flow that made it.'),
        connection: z.string().describe('The IngestionConnection of its database.'),
        capture: z.string().describe('Log for a slot, Triggers for triggers and their tables.'),
        problem: note('Why its database cannot be looked at.'),
      }),
    )
    .optional()
    .describe('What flows that were deleted or pointed elsewhere still have in their sources, up to 100.'),
});
export type PublisherStatus = z.output<typeof publisherStatus>;

const table = z.object({
  name: z.string().describe('The name in the source.'),
  object: note('The name in the destination.'),
  phase: z.string().describe('Pending, Loading, Delivering, Sweeping, Live or Refused.'),
  loadedRows: count('Rows read by the load under way.'),
  estimatedRows: count('Rows expected of the load under way.'),
  gap: z
    .object({
      reason: z.string().describe('The cause, in one word.'),
      message: z.string().describe('The cause and the fix.'),
      since: z.string().describe('When it was found.'),
    })
    .optional()
    .describe('Changes may have gone unseen. A reload or repair closes it.'),
  problem: note('Why the table is refused.'),
  lastPublishedAt: note('When a message of this table was last delivered.'),
  provenAt: note('When a verification last found it equal to its source.'),
  differences: count('Rows that a verification found different, and that are not known to be mended.'),
  rescuedRecords: count('Records since its last load of which a value did not fit its column, and is in `_rescued`.'),
  historyColumns: z
    .array(z.string())
    .optional()
    .describe(
      'Columns that were dropped, renamed, excluded or hashed, and whose earlier values may remain in history.',
    ),
});
export type TableStatus = z.output<typeof table>;

export const flowStatus = z.object({
  ...common,
  ...backlog,
  phase: note('Starting, Loading, Running, Idle, Suspended or Deleting.'),
  holder: note('The pod that reads this flow.'),
  publisher: note('The DataPublisher whose store has this flow. It follows `publisherRef` once a move is complete.'),
  move: z
    .object({
      id: z.string().describe('Names this attempt.'),
      generation: z.int().describe('The generation that it is for. A later one begins another attempt.'),
      stage: z.string().describe('Stopping or Copying.'),
    })
    .optional()
    .describe('The move to another publisher that is under way.'),
  lastMove: note('The id of the last move that was completed.'),
  warnings: z.array(z.string()).optional().describe('What deserves a look and holds up nothing.'),
  abandonedObjects: z
    .array(z.string())
    .optional()
    .describe('Objects that keep their rows in the destination although their table is gone, up to 100.'),
  unlistedTables: z
    .array(z.string())
    .optional()
    .describe('Tables that have appeared in the source since the flow began, and that it does not list, up to 100.'),
  handled: z
    .record(z.string(), z.string())
    .optional()
    .describe('The tokens of the `publish`, `reload`, `reset` and `verify` annotations that were carried out.'),
  lastRun: z
    .object({
      trigger: z.string().describe('What started it.'),
      startedAt: z.string().describe('When it started.'),
      endedAt: note('When it ended.'),
      outcome: z.string().describe('How it ended.'),
    })
    .optional()
    .describe('The last run of a scheduled flow.'),
  nextRunAt: note('When a scheduled flow runs next.'),
  verification: z
    .object({
      endedAt: z.string().describe('When it ended.'),
      rows: count('Rows compared.'),
      missing: count('Rows that the destination lacks.'),
      different: count('Rows with other values in the destination.'),
      leftOver: count('Rows that only the destination has.'),
      differences: count('The sum of the three.'),
      repaired: count('Rows published to mend them.'),
      remaining: count('The differences that were still there at the end.'),
      problem: note('Why it could not be carried out.'),
    })
    .optional()
    .describe('The last comparison of destination and source.'),
  tableCounts: z.record(z.string(), z.int()).optional().describe('The number of tables in each phase.'),
  openGaps: count('The number of tables with an open gap.'),
  tables: z.array(table).optional().describe('Up to 100 tables, those that need attention first.'),
  omittedTables: count('The number of tables that `tables` leaves out. `sluice status` shows them all.'),
});
export type FlowStatus = z.output<typeof flowStatus>;

export const connectionStatus = z.object({
  ...common,
  handled: z
    .record(z.string(), z.string())
    .optional()
    .describe('The token of the `check` annotation that was carried out.'),
});

/** A column of `kubectl get`. */
export interface PrinterColumn {
  name: string;
  type: 'string' | 'integer' | 'number' | 'date';
  jsonPath: string;
  priority?: number;
}

const READY = '.status.conditions[?(@.type=="Ready")]';

const columns = (...own: PrinterColumn[]): PrinterColumn[] => [
  { name: 'Ready', type: 'string', jsonPath: `${READY}.status` },
  ...own,
  { name: 'Reason', type: 'string', jsonPath: `${READY}.reason` },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  { name: 'Message', type: 'string', jsonPath: `${READY}.message`, priority: 1 },
];

const backlogColumns: PrinterColumn[] = [
  { name: 'Lag', type: 'string', jsonPath: '.status.lag' },
  { name: 'Errors', type: 'integer', jsonPath: '.status.errors' },
];

export const printerColumns = {
  DataPublisher: columns(
    { name: 'Pods', type: 'integer', jsonPath: '.status.readyReplicas' },
    { name: 'Flows', type: 'integer', jsonPath: '.status.flows' },
    ...backlogColumns,
  ),
  PublicationFlow: columns(
    { name: 'Publisher', type: 'string', jsonPath: '.spec.publisherRef.name' },
    ...backlogColumns,
  ),
  IngestionConnection: columns(),
};
