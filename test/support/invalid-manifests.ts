import { connection, flow, publisher } from './sluice.js';

const connectionRef = { name: 'other' };
const secretRef = { name: 'keys', key: 'key' };
const database = { connectionRef, tables: [{ name: 'invoice' }] };
const infor = { ionApiSecretRef: secretRef, logicalId: 'lid://acme.erp.prod' };
const oauth1 = { consumerKeySecretRef: secretRef, secretKeySecretRef: secretRef };

const flowWith = (spec: object) =>
  flow('erp', { source: { database }, destination: { files: { connectionRef } }, ...spec });
const databaseWith = (fields: object) => flowWith({ source: { database: { ...database, ...fields } } });
const lakeWith = (fields: object, object: object = {}, spec: object = {}) =>
  flowWith({ source: { dataLake: { connectionRef, objects: [{ name: 'invoice', ...object }], ...fields } }, ...spec });
const filesWith = (object: object, spec: object = {}) =>
  flowWith({ source: { files: { connectionRef, objects: [{ name: 'item', pattern: '*', ...object }] } }, ...spec });
const parts = { host: 'erp-rw', database: 'erp', userSecretRef: secretRef };

/** Both `sluice validate` and `kubectl apply` must take each of these. */
export const VALID_MANIFESTS = [
  publisher(),
  publisher({ replicas: 3, state: { size: '1.5Gi', postgres: { urlSecretRef: secretRef } } }),
  publisher({ microBatching: { maxDelay: '1h30m', minMessageSize: 5000 }, topics: [{ name: 'sales' }] }),
  connection('lake', { infor }),
  connection('lake', {
    infor: { logicalId: infor.logicalId, tenantId: 'ACME', messaging: { url: 'https://ion.example/ims', oauth1 } },
  }),
  connection('erp', { postgres: { ...parts, port: 5432, passwordSecretRef: secretRef, caSecretRef: secretRef } }),
  connection('erp', { mysql: { urlSecretRef: secretRef, caSecretRef: secretRef, sslMode: 'verify-ca' } }),
  publisher({ state: { postgres: { ...parts, host: 'fd00::1' } } }),
  connection('bucket', { s3: { bucket: 'lake' } }),
  flowWith({
    schedule: '*/5 * * * MON-FRI',
    timeZone: 'America/Argentina/Buenos_Aires',
    verify: { schedule: '@daily' },
  }),
  databaseWith({ capture: 'Triggers', uploadLimit: 50, tables: [{ name: 'sales.*', cursor: 'changed_at' }] }),
  filesWith({ format: 'Document' }),
  filesWith({ mode: 'Replace', delimiter: '\t', quote: 'None', decimalMark: ',', dateFormat: 'DD.MM.YYYY' }),
  lakeWith({ function: 'query' }, { query: 'select 1' }),
  lakeWith({ function: 'queryAllCsv', variables: { DATALAKE_HOURS: -3, PLANT: 'north' } }),
  lakeWith({}, { adopt: true }, { destination: { database: { connectionRef } } }),
];

/** Both must refuse each of these, and name `field`. `cause` is part of what `sluice validate` says. */
export const INVALID_MANIFESTS = (
  [
    ['a misspelt field', publisher({ transformer: 2 }), 'spec.transformer', 'unknown field'],
    ['no transformers', publisher({ transformers: 0 }), 'spec.transformers', 'at least 1'],
    ['a count in quotes', publisher({ replicas: '1' }), 'spec.replicas', 'whole number'],
    ['replicas without a shared store', publisher({ replicas: 2 }), 'spec.replicas', 'state.postgres'],
    ['a delay without a unit', publisher({ microBatching: { maxDelay: 10 } }), 'spec.microBatching.maxDelay', 'unit'],
    ['a delay in words', publisher({ microBatching: { maxDelay: '10 min' } }), 'spec.microBatching.maxDelay', '10m'],
    [
      'a size in millibytes',
      publisher({ microBatching: { minMessageSize: '5m' } }),
      'spec.microBatching.minMessageSize',
      '5M',
    ],
    ['a size of nothing', publisher({ state: { size: 0 } }), 'spec.state.size', 'above zero'],
    ['a reset without pause', publisher({ periodicReset: '0s' }), 'spec.periodicReset', 'above zero'],
    ['a topic listed twice', publisher({ topics: [{ name: 'a' }, { name: 'a' }] }), 'spec.topics[1]', 'twice'],
    [
      'a host mount',
      publisher({ pod: { volumes: [{ name: 'a', hostPath: { path: '/srv' } }] } }),
      'spec.pod.volumes[0].hostPath',
      'unknown field',
    ],
    ['a name in capitals', connection('ERP', { files: { path: '/data' } }), 'metadata.name', 'lower-case'],
    ['a connection to nothing', connection('erp', {}), 'spec', 'exactly one'],
    [
      'a connection to two systems',
      connection('erp', { files: { path: '/a' }, sqlite: { path: '/b' } }),
      'spec',
      'exactly one',
    ],
    [
      'a Secret without a key',
      connection('erp', { postgres: { urlSecretRef: { name: 'erp' } } }),
      'spec.postgres.urlSecretRef.key',
      'required',
    ],
    [
      'a URL and a host',
      connection('erp', { postgres: { ...parts, urlSecretRef: secretRef } }),
      'spec.postgres',
      'exactly one',
    ],
    ['a host alone', connection('erp', { mysql: { host: 'erp' } }), 'spec.mysql', 'set database and userSecretRef'],
    [
      'a port inside the host',
      connection('erp', { mysql: { ...parts, host: 'db:3306' } }),
      'spec.mysql.host',
      'without a port',
    ],
    [
      'a port beside a URL',
      connection('erp', { postgres: { urlSecretRef: secretRef, port: 1 } }),
      'spec.postgres',
      'go with host',
    ],
    [
      'a CA without TLS',
      connection('erp', { postgres: { ...parts, caSecretRef: secretRef, sslMode: 'disable' } }),
      'spec.postgres',
      'cannot be verified',
    ],
    [
      'half an AWS key',
      connection('aws', { s3: { bucket: 'a', accessKeyIdSecretRef: secretRef } }),
      'spec.s3',
      'or neither',
    ],
    [
      'no logical ID',
      connection('lake', { infor: { ionApiSecretRef: secretRef } }),
      'spec.infor.logicalId',
      'required',
    ],
    [
      'a logical ID without lid://',
      connection('lake', { infor: { ...infor, logicalId: 'acme' } }),
      'spec.infor.logicalId',
      'lid://',
    ],
    [
      'no Infor credentials',
      connection('lake', { infor: { logicalId: infor.logicalId } }),
      'spec.infor',
      'ionApiSecretRef',
    ],
    [
      'two ways to sign in',
      connection('lake', { infor: { ...infor, catalog: { oauth1, ionApiSecretRef: secretRef } } }),
      'spec.infor.catalog',
      'not both',
    ],
    [
      'OAuth 1.0a for ingestion',
      connection('lake', { infor: { ...infor, batchIngestion: { oauth1 } } }),
      'spec.infor.batchIngestion',
      'OAuth 2.0',
    ],
    [
      'streaming over HTTP',
      connection('lake', { infor: { ...infor, streamingIngestion: { url: 'https://a.example' } } }),
      'spec.infor.streamingIngestion.url',
      'wss://',
    ],
    ['a flow without a destination', flow('erp', { source: { database } }), 'spec.destination', 'required'],
    ['two sources', flowWith({ source: { database, topic: { name: 'a' } } }), 'spec.source', 'exactly one'],
    ['no tables', databaseWith({ tables: [] }), 'spec.source.database.tables', 'empty'],
    [
      'an unknown capture',
      databaseWith({ capture: 'log' }),
      'spec.source.database.capture',
      'Log, Triggers, or Compare',
    ],
    [
      'a query on the log',
      databaseWith({ tables: [{ name: 'a', query: 'SELECT 1' }] }),
      'spec.source.database.tables',
      'Compare',
    ],
    ['an interval on the log', databaseWith({ interval: '1m' }), 'spec.source.database.capture', 'Compare'],
    [
      'two ways to sign in',
      connection('app', {
        http: { url: 'https://app', tokenSecretRef: secretRef, basic: { userSecretRef: secretRef } },
      }),
      'spec.http',
      'at most one',
    ],
    [
      'a cursor without a parameter',
      flowWith({
        source: { http: { connectionRef, objects: [{ name: 'a', path: '/a', key: ['id'], cursor: { field: 'at' } }] } },
      }),
      'spec.source.http.objects[0].cursor',
      'field and parameter',
    ],
    [
      'an upsert without a delete',
      flowWith({ destination: { http: { connectionRef, upsert: { path: '/a/{id}' } } } }),
      'spec.destination.http',
      'both upsert and delete',
    ],
    [
      'a cursor on the log',
      databaseWith({ tables: [{ name: 'a', cursor: 'at' }] }),
      'spec.source.database.tables',
      'Triggers',
    ],
    ['an upload limit on the log', databaseWith({ uploadLimit: 5 }), 'spec.source.database.uploadLimit', 'Triggers'],
    ['a schedule in words', flowWith({ schedule: 'every five minutes' }), 'spec.schedule', 'cron'],
    [
      'record fields of one name',
      flowWith({ recordFields: { deleted: '_variation' } }),
      'spec.recordFields',
      'different',
    ],
    [
      'ingested changes after a messaged load',
      flowWith({
        destination: { infor: { connectionRef, initialLoad: 'IonMessaging', changes: 'DataLakeIngestion' } },
      }),
      'spec.destination.infor.changes',
      'needs initialLoad: DataLakeIngestion',
    ],
    [
      'a topic that feeds itself',
      flowWith({ source: { topic: { name: 'a' } }, destination: { topic: { name: 'a' } } }),
      'spec.destination',
      'subscribes',
    ],
    [
      'verifying what cannot be read back',
      flowWith({ verify: {}, destination: { topic: { name: 'a' } } }),
      'spec.verify',
      'destination',
    ],
    [
      'a query function without a query',
      lakeWith({ function: 'query' }),
      'spec.source.dataLake.objects',
      'needs a query',
    ],
    [
      'a filter beside a query',
      lakeWith({ function: 'query' }, { query: 'select 1', filter: 'a' }),
      'spec.source.dataLake.objects',
      'WHERE',
    ],
    ['XML without its rows', filesWith({ format: 'Xml' }), 'spec.source.files.objects[0].rowPath', 'needs rowPath'],
    [
      'documents for a database',
      filesWith({ format: 'Document' }, { destination: { database: { connectionRef } } }),
      'spec.destination',
      'format: Document needs',
    ],
    ['adopting files', lakeWith({}, { adopt: true }), 'spec.destination', 'database destination'],
  ] as const
).map(([name, manifest, field, cause]) => ({ name, manifest, field, cause }));
