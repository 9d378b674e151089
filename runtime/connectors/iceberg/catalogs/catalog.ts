import type { ObjectStore } from '../../../kit/object-stores/object-store.js';
import type { Metadata, Properties, Schema, Update } from '../format/metadata.js';

/** A table at one moment. */
export interface Version {
  metadata: Metadata;
  /** The number of its metadata file, where the catalog goes by that. */
  number?: number;
  /** The store that holds the table's folder, and the folder's key in it. */
  store: ObjectStore;
  folder: string;
  /** Where in that folder new manifests go. */
  manifests: string;
}

/** Knows the present version of each table, and lets one writer at a time replace it. */
export interface Catalog {
  /** How messages speak of a table, and how to remove it. */
  placeOf(object: string): { what: string; removal: string };
  load(object: string, signal: AbortSignal): Promise<Version | undefined>;
  /** False if another writer was quicker. */
  create(object: string, schema: Schema, properties: Properties, signal: AbortSignal): Promise<boolean>;
  /**
   * True if the updates were applied to this very version. After false they usually were not, but they may have been.
   * Without updates it only completes what an interrupted commit left undone.
   */
  commit(object: string, base: Version, updates: Update[], signal: AbortSignal): Promise<boolean>;
  close(): Promise<void>;
}
