import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { TestDatabase, TestPostgres } from './postgres.js';

/** The script of the Chinook sample database for one engine, from the folder that `SLUICE_CHINOOK_DIR` names. */
export async function chinookScript(engine: 'PostgreSql' | 'MySql' | 'Sqlite'): Promise<string> {
  const folder = process.env.SLUICE_CHINOOK_DIR;
  if (!folder)
    throw new Error('Set SLUICE_CHINOOK_DIR to the folder that holds Chinook_PostgreSql.sql and its siblings.');
  return new TextDecoder().decode(await readFile(join(folder, `Chinook_${engine}.sql`)));
}

export async function createChinook(server: TestPostgres): Promise<TestDatabase> {
  // The script begins by creating a database of its own and switching to it.
  const [, tables] = (await chinookScript('PostgreSql')).split('\\c chinook;');
  return server.createDatabase(tables);
}
