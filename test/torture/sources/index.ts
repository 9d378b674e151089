import type { Site, Source } from '../ends.js';
import { dataLakeSource, filesSource, restSource, topicSource } from './batches.js';
import { mariadbSource, sqliteSource } from './portable.js';
import { postgresSource } from './postgres.js';

export const SOURCES = {
  'PostgreSQL, log': postgresSource('Log'),
  'PostgreSQL, triggers': postgresSource('Triggers'),
  'MariaDB, log': (site) => mariadbSource(site, 'Log'),
  'MariaDB, triggers': (site) => mariadbSource(site, 'Triggers'),
  'SQLite, triggers': sqliteSource,
  'Data Lake': dataLakeSource,
  Files: filesSource,
  Topic: topicSource,
  REST: restSource,
} satisfies Record<string, (site: Site) => Promise<Source>>;
