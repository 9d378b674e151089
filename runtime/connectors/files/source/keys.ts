import { hash } from 'node:crypto';
import Sqlite from 'better-sqlite3';
import { textOf } from '../../../formats/decode/json-scan.js';
import { readValue } from '../../../formats/reading/types.js';
import type { Column } from '../../../model/schema.js';
import type { FileObject } from './columns.js';
import type { Content } from './content.js';
import type { Cells } from './fitting.js';

/** The same text however a file spells the value. */
function plainOf(cell: string, column: Column): string {
  if (column.type === 'any') return textOf(cell);
  if (column.type === 'text') return cell;
  const plain = readValue(cell, column) ?? cell;
  return plain.includes('.') ? plain.replace(/\.?0*$/, '') : plain;
}

/** Gives the same for rows with the same key, whichever files they are from. */
export function keyReader({ key = [] }: FileObject, columns: Column[]): (row: Cells) => string {
  const cells = key.map((name) => columns.findIndex((column) => column.name === name));
  return (row) => JSON.stringify(cells.map((cell) => plainOf(row[cell]!, columns[cell]!)));
}

/** The keys of some files. They are kept as hashes in a temporary file, so that memory does not grow with them. */
export class Keys {
  private readonly db = new Sqlite('').exec(`
    pragma journal_mode = off; pragma synchronous = off;
    create table keys (hash text primary key) without rowid;
    begin`);
  private readonly insert = this.db.prepare('insert or ignore into keys values (?)');
  private readonly select = this.db.prepare('select 1 from keys where hash = ?').pluck();

  constructor(private readonly object: FileObject) {}

  async add(content: Content): Promise<void> {
    const keyOf = keyReader(this.object, content.columns);
    for await (const batch of content.batches()) for (const row of batch) this.insert.run(hashOf(keyOf(row)));
  }

  /** The rows that have none of the keys. */
  without(rows: Cells[], columns: Column[]): Cells[] {
    const keyOf = keyReader(this.object, columns);
    return rows.filter((row) => this.select.get(hashOf(keyOf(row))) === undefined);
  }

  close(): void {
    this.db.close();
  }
}

const hashOf = (key: string): string => hash('sha256', key, 'base64url').slice(0, 22);
