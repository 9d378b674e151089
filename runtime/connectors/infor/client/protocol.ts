// What Sluice believes about Infor's services. None of it was run against a real tenant: whatever is marked
// "assumed" is a guess, and is listed in docs/infor-assumptions.md.

import type { Rate } from '../../../kit/http/gate.js';

const perMinute = (calls: number): Rate => ({ calls, perMs: 60_000, isShared: true });

/** All calls through the API gateway together, in the lowest tier. */
export const PEAK_RATE = perMinute(3000);

/** Below `{iu}/{ti}` of an .ionapi file. */
export const GATEWAY_PATHS = {
  gateway: '',
  catalog: '/IONSERVICES/datacatalog/v1',
  messaging: '/IONSERVICES/api/ion/messaging',
  batchIngestion: '/DATAFABRIC/ingestion/v1',
  retrieval: '/DATAFABRIC/datalake/v2',
  retrievalV1: '/IONSERVICES/datalakeapi/v1',
  compass: '/DATAFABRIC/compass/v2',
};

/** Assumed: a 400 whose text names one of these is about the envelope, and any other is about the records. */
export const ENVELOPE_COMPLAINT =
  /logical.?id|document.?name|object.?name|tenant|not registered|ParameterRequest|characterSet|batch(Id|Sequence)/i;

export const CATALOG = {
  /** Assumed: a URL that ends so takes the same POST as `/object`, and has `/object` beside it. */
  onPremisesSuffix: '/document/json',
  /** Assumed: this marks a schema as newline-delimited. */
  streamMarker: { 'x-stream': true },
  /** An object cannot have this name, because `object/list` returns the listing. */
  listing: /^list$/i,
  /** The length is assumed. */
  objectName: /^[\w.-]{1,100}$/,
  /** Columns with other names are stored, but Compass cannot query them. */
  queryableName: /^[\w. ]+$/,
};

/** Assumed: no service minds the name of an uploaded file. */
export const fileNameOf = ({ object, documents }: { object: string; documents?: true }): string =>
  documents ? object : `${object}.ndjson`;

export const BATCH_INGESTION = {
  rate: perMinute(200),
  messageBytes: 50_000_000,
  /** Assumed. */
  pingPath: '/ping',
};

/** Direct ingestion wants three parts, none of them `infor`. */
export const INGESTION_LOGICAL_ID = /^lid:\/\/(?:(?!infor\.)[\w-]+\.){2}(?!infor(?:[:/]|$))[\w-]+(?:[:/].*)?$/;

export const STREAMING = {
  /** Assumed to be per tenant. */
  rate: { calls: 100, perMs: 1000, isShared: true },
  /** Assumed to be before Base64. */
  recordBytes: 4_500_000,
  longestAckMs: 300_000,
  visibilityDelayMs: 600_000,
  /** Assumed, as are the fields of an acknowledgement: `result`, `correlationId`, `code` and `message`. */
  codes: { throttled: /throttl|rate.?limit|quota|too.?many|429/i, content: /invalid|malformed|too.?large|400|413/i },
};

export const MESSAGING = {
  /** Assumed to be before compression. It satisfies either meaning of "5 MB". */
  messageBytes: 5_000_000,
  /** The only encoding known to work. */
  encoding: 'NONE',
};

export const RETRIEVAL = {
  pageSize: 1000,
  /** Up to 1,000 are allowed, but their ids travel in the URL. */
  purgedAtOnce: 50,
  /** How far behind the newest indexed date an object may still appear. */
  indexLagMs: 5000,
};

export const COMPASS = {
  rates: { submit: perMinute(100), status: perMinute(1000), result: perMinute(10_000) },
  pageRows: 100_000,
  pageBytes: 10_000_000,
  pageTooLarge: /"messageCode"\s*:\s*"?760\b/,
  /** It keeps every number as this decimal. */
  digits: { whole: 23, scale: 15 },
  longestJobMs: 3_600_000,
};
