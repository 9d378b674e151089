import type { Destination, Message } from '../model/destination.js';
import { type Document, documentsIn } from '../model/documents.js';
import { Stalled } from '../model/errors.js';

export interface DocumentSender {
  /** Replaces the destination's own for objects of documents. */
  prepare?: Destination['prepare'];
  /** Throws `Rejected` for a document that cannot go, and otherwise returns what sends it. */
  ready(document: Document, message: Message): Promise<(signal: AbortSignal) => Promise<void>>;
}

/** Makes a destination of rows take documents too. They are sent one by one, and are neither read back nor erased. */
export function takingDocuments(rows: Destination, sender: DocumentSender): Destination {
  const { prepare = (...args) => rows.prepare!(...args) } = sender;
  const { readBack } = rows;
  return {
    ...rows,
    prepare: (schema, ...rest) => (schema.documents ? prepare(schema, ...rest) : rows.prepare!(schema, ...rest)),
    async send(message, signal) {
      if (!message.schema.documents) return rows.send!(message, signal);
      const documents = await documentsIn(message.payload);
      // None goes before all can, or the others would go again once the engine has set the bad one apart.
      const sendings = [];
      for (const [index, document] of documents.entries()) {
        const id = documents.length > 1 ? `${message.id}-${index + 1}` : message.id;
        sendings.push(await sender.ready(document, { ...message, id }));
      }
      for (const send of sendings) await send(signal);
    },
    readBack: readBack && {
      ...readBack,
      async *records(schema, signal) {
        if (!schema.documents) yield* readBack.records(schema, signal);
      },
      highestVariation: async (schema, ...rest) => (schema.documents ? 0 : readBack.highestVariation(schema, ...rest)),
    },
    currentRows:
      rows.currentRows &&
      (async (schema, ...rest) => (schema.documents ? undefined : rows.currentRows!(schema, ...rest))),
    erase:
      rows.erase &&
      (async (schema, ...rest) => {
        if (!schema.documents) return rows.erase!(schema, ...rest);
        throw new Stalled(
          'CannotErase',
          `${schema.object} holds documents, which Sluice never edits. Remove them there.`,
        );
      }),
  };
}
