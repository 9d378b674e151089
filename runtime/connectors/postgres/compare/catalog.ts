import type pg from 'pg';
import { bracketed, type Catalog, type Described, invalidQuery } from '../../../kit/database/compared-tables.js';
import { Transient } from '../../../model/errors.js';
import { qualifiedName, type TableChoice } from '../../../model/table-names.js';
import { serverMessage } from '../connection/errors.js';
import { type Session, sqlState } from '../connection/index.js';
import { together } from '../tables/advice.js';
import { describeRelations, type Listed, listTables, sqlName } from '../tables/catalog.js';
import { describeTypes } from '../tables/column-types.js';
import { defaultKey, describeDatabase, instanceOf, readingProblems } from '../tables/survey.js';

export async function catalogOf(session: Session, choice: TableChoice): Promise<Catalog<Listed>> {
  const database = await describeDatabase(session);
  const related = choice.tables.some((entry) => entry.includeRelated);
  return {
    database: `postgres:${database.name}`,
    server: session.server,
    instance: await instanceOf(session, database),
    listing: await listTables(session, related),
    searchPath: database.searchPath,
    keyType: { engine: 'postgres', type: 'text' },
    describe: (listed) => describe(session, listed, database.role),
    describeQuery: (query) => describeQuery(session, query),
  };
}

async function describe(session: Session, listed: Listed, role: string): Promise<Described> {
  const name = qualifiedName(listed);
  const relation = (await describeRelations(session, [listed.oid])).get(listed.oid);
  if (!relation) throw new Transient('SchemaChanged', `${name} is being altered.`);
  const problems = readingProblems({ name, relation, role });
  if (problems.length > 0) throw together(problems);
  const { attributes, kind, oid } = relation;
  const typeOf = await describeTypes(session, attributes);
  return {
    columns: attributes.map((attribute) => ({ name: attribute.name, ...typeOf(attribute) })),
    primaryKey: defaultKey(relation),
    identity: { table: oid, columns: attributes.map(({ number }) => number) },
    // A table that inherits from this one is published by itself.
    from: `${kind === 'r' ? 'ONLY ' : ''}${sqlName(relation)}`,
  };
}

async function describeQuery(session: Session, query: string): Promise<Described['columns']> {
  // The extended protocol takes one statement. A text that passes alone cannot break out of brackets either.
  const alone = { text: `EXPLAIN (COSTS OFF) ${query}`, queryMode: 'extended' } as pg.QueryConfig;
  const { fields } = await session
    .run(alone)
    .then(() => session.run({ text: `SELECT * FROM ${bracketed(query)} AS source LIMIT 0` }))
    .catch((error: unknown) => {
      const state = sqlState(error) ?? '';
      // These messages quote only the query. Others may come from a function that was run while planning.
      if (/^(42|0A|3F)/.test(state)) throw invalidQuery(`${serverMessage(error)} (SQLSTATE ${state})`);
      throw /^(2[125F]|3[89]|P0)/.test(state) ? invalidQuery(`SQLSTATE ${state}`) : error;
    });
  const types = fields.map(({ dataTypeID, dataTypeModifier }) => ({ typeOid: dataTypeID, typmod: dataTypeModifier }));
  const typeOf = await describeTypes(session, types);
  return fields.map(({ name }, place) => ({ name, ...typeOf(types[place]!) }));
}
