import type { PublicationFlow } from '../../../crds/index.js';
import type { FlowContext } from '../../model/context.js';
import { DOCUMENTS } from '../../model/documents.js';
import type { Source, SourceTable } from '../../model/source.js';

/** The declared objects. Callers may send further properties, which become columns of type `any`. */
export function restTables({ metadata, spec }: PublicationFlow): SourceTable[] {
  return spec.source.rest!.objects.map(({ name, format, key = [], columns = [] }) => {
    const untyped = key.filter((column) => !columns.some((declared) => declared.name === column));
    return {
      name,
      object: name,
      origin: `rest:${metadata.name}/${name}`,
      columns: [...untyped.map((column) => ({ name: column, type: 'any' as const })), ...columns],
      key,
      open: true,
      ...(format === 'Document' && DOCUMENTS),
    };
  });
}

/** Rows come through the inbox of whichever pod is called. The reader only makes the objects known. */
export function openRestSource(context: FlowContext): Source {
  context.secret(context.flow.spec.source.rest!.tokenSecretRef);
  const done = (): Promise<void> => Promise.resolve();
  return {
    async start(feed) {
      await feed.declare({ tables: restTables(context.flow) });
      return { catchUp: done, close: done };
    },
    check: () => Promise.resolve([]),
    close: done,
  };
}
