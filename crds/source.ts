import { z } from 'zod';
import { MAX_TABLES, columnNames, connectionRef, duration, secretRef, text, topicRef } from './fields.js';
import { httpSource } from './http-sides.js';
import { namedList, oneOf, withRules } from './rules.js';
import { database } from './source-database.js';
import { files } from './source-files.js';
import { DOCUMENTS_HAVE_NO_COLUMNS, documentFormat, object } from './source-object.js';

const lakeObject = z.strictObject({
  ...object,
  key: columnNames.optional().describe('The columns that identify a row. By default, those that the Catalog names.'),
  format: documentFormat.describe('Read each data object byte for byte. The default for the types BOD and ANY.'),
  filter: text.optional().describe('A filter on the properties of data objects. Not for `query`.'),
  query: z.string().min(1).max(100_000).optional().describe('Compass SQL. Only for `query`.'),
  mode: z
    .enum(['Replace', 'Incremental'])
    .default('Replace')
    .describe('For `query`. Replace makes the target equal to the result. Incremental reads on from a watermark.'),
  adopt: z
    .boolean()
    .default(false)
    .describe("For `queryAll`: go on from the highest `dlDocumentDate` of a table that Infor's ETL Client filled."),
});

const dataLake = withRules(
  z.strictObject({
    connectionRef: connectionRef.describe('An `infor` connection.'),
    function: z
      .enum(['queryAll', 'query', 'queryAllCsv', 'queryAllOld'])
      .default('queryAll')
      .describe('What is read: NDJSON objects, the result of Compass SQL, CSV objects, or the deprecated v1 API.'),
    variables: z
      .record(z.string(), z.union([z.int(), z.string()], 'must be text or a whole number').transform(String))
      .default({})
      .describe('Values for `${NAME}` in filters, such as `DATALAKE_HOURS`.'),
    objects: namedList(withRules(lakeObject, DOCUMENTS_HAVE_NO_COLUMNS), MAX_TABLES)
      .min(1)
      .describe('The objects to read.'),
  }),
  {
    rule: "self.objects.all(object, has(object.query) == (self.__function__ == 'query'))",
    message: 'with function: query every object needs a query, and with another function none may have one',
    fieldPath: '.objects',
  },
  {
    rule: "self.__function__ != 'query' || self.objects.all(object, !has(object.filter))",
    message: 'function: query takes no filter; put a WHERE clause into the query',
    fieldPath: '.objects',
  },
  {
    rule: "self.__function__ == 'queryAll' || self.objects.all(object, !has(object.adopt) || !object.adopt)",
    message: 'adopt needs function: queryAll',
    fieldPath: '.objects',
  },
  {
    rule: "self.__function__ != 'query' || self.objects.all(object, !has(object.format))",
    message: 'function: query gives rows; read documents with function: queryAll',
    fieldPath: '.objects',
  },
);

const restObject = withRules(
  z.strictObject({ ...object, format: documentFormat.describe('The body of each request travels byte for byte.') }),
  DOCUMENTS_HAVE_NO_COLUMNS,
);

const rest = z.strictObject({
  tokenSecretRef: secretRef.describe('The bearer token that callers must present.'),
  groupingTime: duration.default('0s').describe('Requests within this period make one event. With `0s`, each does.'),
  objects: namedList(restObject, MAX_TABLES).min(1).describe('The objects that callers may publish.'),
});

export const source = oneOf({
  database: database.describe('Tables of a database: loaded once, then followed.'),
  dataLake: dataLake.describe('Objects of an Infor Data Lake.'),
  files: files.describe('CSV, JSON, XML and Excel files, or documents of any type.'),
  http: httpSource.describe('Lists of a REST or OData application.'),
  topic: topicRef.describe('A subscription to a topic.'),
  rest: rest.describe('Rows sent to `POST /v1/publications/{flow}/data`.'),
});
