import type { FlowContext } from '../model/context.js';
import type { Prepared, Writer } from '../model/destination.js';
import { Stalled } from '../model/errors.js';
import type { ObjectSchema } from '../model/schema.js';
import { transformsOf } from '../model/transforms.js';

/** The part of a claim that tells who fills the object. Claims of the first release lack it. */
export interface Writers {
  /** Where the rows come from. It tells apart two origins of one name. */
  server?: string;
  /** Tells apart two servers of that name. */
  instance?: string;
  /** The flow and store that made the claim. */
  founder?: string;
  /** The flows that have written rows from `server`. The last one's store holds the object. */
  known: Pick<Writer, 'flow' | 'store' | 'shape' | 'instance'>[];
  /** Flows whose rows another has taken over. */
  replaced: string[];
  /** The highest revision that any writer has had. */
  revision: number;
}

export interface Admission extends Pick<Prepared, 'inherited' | 'predecessor' | 'revision'> {
  writers?: Writers;
}

const idOf = ({ flow, store }: Pick<Writer, 'flow' | 'store'>): string => `${store}/${flow}`;

const differ = (a?: string, b?: string): boolean => a !== undefined && b !== undefined && a !== b;

/** Adds a writer to the claim on the object `what`, or to a new one. Throws `Stalled` if the object is another's. */
export function admit(claim: { writers?: Writers } | undefined, writer: Writer | undefined, what: string): Admission {
  if (!writer) return { writers: claim?.writers };
  const { flow, store, shape } = writer;
  const unclaimed: Writers = { founder: claim ? undefined : idOf(writer), known: [], replaced: [], revision: 0 };
  const found = claim?.writers ? afterMove(claim.writers, writer) : unclaimed;
  const own = found.known.find((known) => idOf(known) === idOf(writer));
  const server = writer.server ?? found.server;
  const isNamesake = assertSameServer(found, writer, what);
  const keepsPlace = isStillHolder(found, writer, what);
  const others = found.known.filter((known) => known !== own);
  // Flows that read the former server must not take the object back.
  const ousted = isNamesake || differ(found.server, server) ? others : [];
  const replaced = [...found.replaced, ...writer.replaces, ...ousted.map((known) => known.flow)];
  const entry = { flow, store, shape, instance: writer.instance ?? own?.instance };
  const lastShape = (keepsPlace ? own : others.at(-1))?.shape ?? shape;
  const revision = Math.max(writer.revision, found.revision + Number(lastShape !== shape));
  return {
    writers: {
      server,
      instance: writer.instance ?? (server === found.server ? found.instance : undefined),
      founder: found.founder,
      known: found.known
        .filter((known) => !ousted.includes(known) && (keepsPlace || known !== own))
        .map((known) => (known === own ? entry : known))
        .concat(keepsPlace ? [] : entry),
      replaced: [...new Set(replaced)].filter((name) => name !== flow),
      revision,
    },
    inherited: found.founder !== idOf(writer),
    predecessor: others.findLast((known) => known.store !== store)?.store,
    revision,
  };
}

/** The claim as it would be if a flow that has moved, and those that share its object, had always had its new store. */
function afterMove(writers: Writers, { flow, store, formerStores = [] }: Writer): Writers {
  const former = writers.known.findLast((known) => known.flow === flow)?.store;
  if (former === undefined || former === store || !formerStores.includes(former)) return writers;
  const moved = new Set(writers.known.filter((known) => known.store === former).map((known) => known.flow));
  return {
    ...writers,
    founder: writers.founder?.replace(`${former}/`, `${store}/`),
    known: writers.known
      .filter((known) => known.store !== store || !moved.has(known.flow))
      .map((known) => (known.store === former ? { ...known, store } : known)),
  };
}

/**
 * Whether the writer is known, and its store holds the object. A store that was lost writes no more, so one that writes
 * after its successor shows that two publishers are alive. That throws `Stalled`, unless it has been reloaded.
 */
function isStillHolder({ known }: Writers, writer: Writer, what: string): boolean {
  if (!known.some((each) => idOf(each) === idOf(writer))) return false;
  if (known.at(-1)!.store === writer.store) return true;
  if (!writer.hasClaimed) return false;
  throw new Stalled(
    'ObjectConflict',
    `${what} has been taken over by another publisher whose source looks the same, as a copy of a server does. ` +
      `Stop one of the two or give it another objectName, and reload the one that keeps the object. ` +
      `To keep it here, run: sluice reload ${writer.flow.split('/').at(-1)}`,
  );
}

/**
 * Moves a claim to the schema's origin, if the writer filled the object from a table or database that was since
 * renamed. The founder is cleared, so that the next load ends with a sweep.
 */
export function takenOverBy<Claim extends { origin: string; writers?: Writers }>(
  writer: Writer | undefined,
  claim: Claim,
  flows: string[],
  { origin }: ObjectSchema,
): Claim {
  if (claim.origin === origin || !writer?.mayTakeOver || !flows.includes(writer.flow)) return claim;
  const { writers } = claim;
  // The publisher itself keeps its other flows from filling the object from another origin.
  const siblings = writers?.known.filter(({ store }) => store === writer.store).map(({ flow }) => flow) ?? [];
  const answeredFor = [writer.flow, ...writer.replaces, ...siblings, ...(writers?.replaced ?? [])];
  if (!flows.every((flow) => answeredFor.includes(flow))) return claim;
  return { ...claim, origin, writers: writers && { ...writers, founder: undefined } };
}

/** Throws `Stalled` unless the writer may fill the object. True if it takes over from another server of the same name. */
function assertSameServer(found: Writers, writer: Writer, what: string): boolean {
  const isElsewhere = found.server !== undefined && found.server !== writer.server;
  // A flow that keeps its store may follow its own source to another server.
  if (isElsewhere && !found.known.some((known) => idOf(known) === idOf(writer)) && writer.movedFrom !== found.server) {
    throw new Stalled(
      'ObjectConflict',
      `${what} is filled from ${found.server}, which this flow does not read. Set another objectName. ` +
        `If this flow's source has moved from there, set movedFrom: ${found.server}`,
    );
  }
  const isFollower = found.known.some((known) => known.store === writer.store && known.instance === found.instance);
  const isNamesake = !isElsewhere && !isFollower && differ(found.instance, writer.instance);
  const former = `${found.server}#${found.instance}`;
  if (isNamesake && writer.movedFrom !== former) {
    throw new Stalled(
      'ObjectConflict',
      `${what} is filled from another server or volume that is also called ${found.server}. Set another objectName. ` +
        `If this flow's source has taken the place of that one, set movedFrom: ${former}`,
    );
  }
  return isNamesake;
}

/**
 * Whether this flow may treat every row of the object as its own, and so delete those that its source lacks. A flow
 * that publishes a whole table may do so for all flows that read the same table.
 */
export function answersForAll(context: FlowContext, object: string, flows: string[], writers?: Writers): boolean {
  const { source, transforms } = context.flow.spec;
  const isWhole = source.database && transformsOf(object, transforms).every(({ filter }) => filter === undefined);
  const alike = writers?.known.filter(({ instance }) => instance === writers.instance) ?? [];
  const peers = isWhole ? alike.map(({ flow }) => flow) : [];
  return flows.every((flow) => flow === context.flowId || peers.includes(flow) || writers?.replaced.includes(flow));
}
