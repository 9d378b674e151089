import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { onTestFinished } from 'vitest';
import { connection, flow, publisher, scratchDirectory } from '../support/sluice.js';

/** A SQLite database, and manifests that copy its tables into another, with a flow for each table. */
export function shop(specs: { invoices?: object; customers?: object } = {}) {
  const directory = scratchDirectory();
  const [source, copy] = ['shop.db', 'copy.db'].map((name) => new Sqlite(join(directory, name))) as [
    Sqlite.Database,
    Sqlite.Database,
  ];
  onTestFinished(() => {
    for (const database of [source, copy]) database.close();
  });
  source.exec(`
    create table invoice (id integer primary key, quantity integer); insert into invoice values (1, 2), (2, 5);
    create table customer (id integer primary key, name text); insert into customer values (1, 'Acme')`);

  const flowOf = (name: keyof typeof specs, table: string, team: string) =>
    flow(
      name,
      {
        source: { database: { connectionRef: { name: 'shop' }, capture: 'Triggers', tables: [{ name: table }] } },
        destination: { database: { connectionRef: { name: 'copy' } } },
        ...specs[name],
      },
      { labels: { team } },
    );
  const flows = [flowOf('invoices', 'invoice', 'billing'), flowOf('customers', 'customer', 'sales')];
  const others = [
    publisher(),
    connection('shop', { sqlite: { path: source.name } }),
    connection('copy', { sqlite: { path: copy.name } }),
  ];
  return {
    directory,
    source,
    copy,
    flows,
    others,
    manifests: [...others, ...flows],
    copied: () => copy.prepare('select id, quantity from invoice order by id').raw().all(),
    triggers: () =>
      source.prepare("select name from sqlite_schema where type = 'trigger' and tbl_name = 'invoice'").all(),
  };
}

/** Fails for the second invoice. */
export const FAILING = { transforms: [{ object: 'invoice', calculatedFields: { share: '10 / (row.quantity - 5)' } }] };
