import { sqliteDatabase } from '../../engine/privacy/support.js';
import { comparesAnything } from './support.js';

comparesAnything('SQLite', async (sql) => sqliteDatabase(sql));
