import { pieceOf } from '../../../formats/deflate/piece.js';
import { bodHeadersOf } from '../../../formats/reading/bod.js';
import { confirmBod } from '../../../formats/writing/confirm-bod.js';
import type { DocumentSender } from '../../../kit/documents.js';
import { Rejected, Stalled } from '../../../model/errors.js';
import { Payload } from '../../../model/payload.js';
import type { Catalog } from '../client/catalog.js';
import { noteOf } from '../client/columns.js';
import { MESSAGING } from '../client/protocol.js';
import type { Tenant } from '../client/tenant.js';
import type { InforDestinationSpec } from './routes.js';

/** Registers a name that the Catalog lacks. One that it has keeps its type, which may well be JSON or DSV. */
async function register(catalog: Catalog, name: string, type: 'BOD' | 'ANY', signal: AbortSignal): Promise<void> {
  const found = await catalog.get(name, signal);
  if (found === undefined) return catalog.put({ name, type, schema: null, properties: null }, signal);
  if (noteOf(found, name) === undefined) return;
  throw new Stalled(
    'ObjectConflict',
    `The object ${name} in the Data Catalog holds rows. Give the documents another name.`,
  );
}

/** Documents take the route of changes, but are never streamed: streaming ingestion is for JSON records. */
export function documentSender(tenant: Tenant, { changes }: InforDestinationSpec): DocumentSender {
  const catalog = tenant.catalog();
  const messaging = changes === 'IonMessaging' ? tenant.messaging() : undefined;
  const registered = new Set<string>();
  return {
    // Only a document shows whether its object is of the type BOD or ANY.
    prepare: async ({ object }) => void registered.delete(object),

    async ready({ content }, message) {
      const { object } = message.schema;
      const headers = await bodHeadersOf(content);
      if (messaging && content.length > MESSAGING.messageBytes) {
        const reason = 'MessageTooLarge';
        const description = `A document of ${object} has ${content.length} bytes, and an ION message holds 5 MB. Use DataLakeIngestion.`;
        const original = { fromLogicalId: messaging.logicalId, messageId: message.id };
        throw new Rejected(reason, description, confirmBod(original, reason, description));
      }
      return async (signal) => {
        if (!registered.has(object)) await register(catalog, object, headers ? 'BOD' : 'ANY', signal);
        registered.add(object);
        const alone = { ...message, batch: undefined, payload: new Payload([pieceOf(content, 1)]) };
        if (messaging) await messaging.send(alone, signal, headers);
        else await tenant.batchIngestion().send(alone, signal, headers?.accountingEntity);
      };
    },
  };
}
