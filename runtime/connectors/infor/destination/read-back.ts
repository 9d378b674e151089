import { millis } from '../../../../crds/index.js';
import { editLines, type Renames, renaming } from '../../../formats/records/properties.js';
import { highestAmong } from '../../../formats/records/variations.js';
import type { Part, ReadBack } from '../../../model/destination.js';
import { digest } from '../../../model/digest.js';
import type { ObjectSchema } from '../../../model/schema.js';
import { RETRIEVAL } from '../client/protocol.js';
import { named } from '../client/retrieval.js';
import type { Tenant } from '../client/tenant.js';
import { movesOf } from './properties.js';
import { Registrar } from './registrar.js';

export function readBackOf(tenant: Tenant, registrar: Registrar, streams: boolean): ReadBack {
  const { visibilityDelay, logicalId } = tenant.spec;
  const retrieval = tenant.retrieval();
  const usualDelayMs = RETRIEVAL.indexLagMs + (streams ? tenant.streamingDelayMs() : 0);

  async function* parts(
    { object }: ObjectSchema,
    moves: Renames,
    signal: AbortSignal,
    since = 0,
  ): AsyncGenerator<Part> {
    const back = renaming(moves.map(([column, property]) => [property, column]));
    async function* read(id: string): AsyncGenerator<Buffer> {
      for await (const lines of retrieval.lines(id, signal))
        yield moves.length > 0 ? editLines(lines, back).lines : lines;
    }
    for await (const page of retrieval.list([named(object)], since, signal)) {
      // The lake hides corrupt objects from queries, so their rows count as missing.
      for (const { id, date } of page.filter(({ corrupt }) => !corrupt))
        yield { id: digest(id, date, moves), read: () => read(id) };
    }
  }

  async function* underColumnNames(schema: ObjectSchema, signal: AbortSignal, since?: number): AsyncGenerator<Part> {
    if (schema.documents) return;
    yield* parts(schema, movesOf(schema, await registrar.propertiesOf(schema, signal)), signal, since);
  }

  return {
    visibilityDelayMs: visibilityDelay === undefined ? usualDelayMs : millis(visibilityDelay),
    parts: underColumnNames,
    records: (schema, signal) => recordsIn(underColumnNames(schema, signal)),

    routine(onWait) {
      const routine = tenant.routine(onWait);
      return readBackOf(routine, new Registrar(routine.catalog(), registrar.context), streams);
    },

    async highestVariation(schema, signal, since) {
      if (!(await registrar.isRegistered(schema, signal))) return 0;
      return highestAmong(recordsIn(parts(schema, [], signal, since)), schema);
    },

    async isOurs(schema, signal) {
      if (!(await registrar.isSoleWriter(schema, signal))) return false;
      for await (const page of retrieval.list([named(schema.object)], 0, signal)) {
        if (page.some((object) => object.logicalId !== logicalId)) return false;
      }
      return true;
    },
  };
}

async function* recordsIn(parts: AsyncIterable<Part>): AsyncGenerator<Buffer> {
  for await (const part of parts) yield* part.read();
}
