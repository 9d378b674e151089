/* What the server tells the page. Times are epoch milliseconds. */

export interface Overview {
  objects: ObjectSummary[];
  arrivals?: Arrivals;
}

/** The records that came in each of some equal intervals. */
export interface Arrivals {
  start: number;
  interval: { name: string; ms: number };
  records: number[];
}

export interface ObjectSummary {
  name: string;
  /** Missing if the name is not in the Catalog. */
  type?: string;
  fields: { name: string; type: string; role?: string }[];
  /** The paths of the key's parts. */
  key: string[];
  /** Missing if Compass cannot query the object. */
  queries?: { current: string; deleted?: string };
  /** Missing until Compass has counted for the first time. */
  counted?: { rows: number; deleted: number } | { failure: string };
  records: number;
  dataObjects: number;
  corrupt: number;
  bytes: number;
  storedBytes: number;
  latest?: number;
}

export type Cell = string | null;
export type Key = Cell[];

export interface Row {
  cells: Cell[];
  key?: Key;
}

export interface Answer {
  id: string;
  columns: { name: string; kind: string }[];
  /** The object that the rows' keys belong to. */
  traced?: string;
  /** The first of `total`. */
  rows: Row[];
  total: number;
}

export interface History {
  /** The latest of `total`, newest first. */
  versions: Version[];
  total: number;
}

export interface Version {
  number: number;
  event: 'Created' | 'Changed' | 'Unchanged' | 'Deleted' | 'Restored';
  arrived: number;
  /** `before` is there if the value has changed. */
  fields: { name: string; value: Cell; before?: Cell }[];
}
