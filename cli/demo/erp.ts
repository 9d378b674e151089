import { randomInt } from 'node:crypto';
import Sqlite from 'better-sqlite3';

export const TABLES = ['customer', 'product', 'invoice', 'invoice_line'];

export type Row = Record<string, unknown>;

const SCHEMA = `
  CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT NOT NULL);
  CREATE TABLE product (id INTEGER PRIMARY KEY, name TEXT NOT NULL, price DECIMAL(10, 2) NOT NULL);
  CREATE TABLE invoice (
    id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customer, issued DATE NOT NULL, status TEXT NOT NULL);
  CREATE TABLE invoice_line (
    id INTEGER PRIMARY KEY, invoice_id INTEGER NOT NULL REFERENCES invoice ON DELETE CASCADE,
    product_id INTEGER NOT NULL REFERENCES product, quantity INTEGER NOT NULL, amount DECIMAL(12, 2) NOT NULL);
  CREATE INDEX invoice_line_by_invoice ON invoice_line (invoice_id)`;

const COMPANIES = {
  Germany: 'Förderband GmbH',
  France: "Ateliers d'Été",
  Japan: '北斗機械',
  Brazil: 'Máquinas São Bento',
  Canada: 'Lakeshore Tooling',
};
const PARTS = ['Hex bolt', 'Ball bearing', 'Hose 3/4"', 'Control unit', 'Gasket set'];
const CUSTOMERS = 500;
const PRODUCTS = 200;
const INVOICES = 10_000;

/** The application of the demo: a small ERP that knows nothing of Sluice. */
export class Erp {
  private readonly database: Sqlite.Database;

  constructor(readonly path: string) {
    this.database = new Sqlite(path);
    this.database.pragma('journal_mode = WAL');
    this.database.exec(SCHEMA);
    const companies = Object.entries(COMPANIES);
    this.write(() => {
      for (let id = 1; id <= CUSTOMERS; id++) {
        const [country, name] = companies[randomInt(companies.length)]!;
        this.run('INSERT INTO customer VALUES (?, ?, ?)', id, `${name} ${id}`, country);
      }
      for (let id = 1; id <= PRODUCTS; id++) {
        this.run(
          'INSERT INTO product VALUES (?, ?, ?)',
          id,
          `${PARTS[id % PARTS.length]} ${id}`,
          randomInt(50, 9000) / 100,
        );
      }
      for (let count = 0; count < INVOICES; count++) this.issueInvoice();
    });
  }

  /** Inserts, updates and deletes in one transaction, and tells how many invoices met each. */
  trade(issued: number): { issued: number; paid: number; cancelled: number } {
    const someOpen = "id IN (SELECT id FROM invoice WHERE status = 'open' ORDER BY random() LIMIT ?)";
    return this.write(() => {
      for (let count = 0; count < issued; count++) this.issueInvoice();
      const paid = this.run(`UPDATE invoice SET status = 'paid' WHERE ${someOpen}`, Math.ceil(issued * 0.8)).changes;
      const cancelled = this.run(`DELETE FROM invoice WHERE ${someOpen}`, Math.floor(issued * 0.2)).changes;
      return { issued, paid, cancelled };
    });
  }

  query(sql: string): Row[] {
    return this.database.prepare<[], Row>(sql).all();
  }

  close(): void {
    this.database.close();
  }

  private issueInvoice(): void {
    const insert = "INSERT INTO invoice VALUES (NULL, ?, date('now', ?), 'open')";
    const invoice = this.run(insert, randomInt(CUSTOMERS) + 1, `-${randomInt(90)} days`).lastInsertRowid;
    for (let lines = randomInt(1, 6); lines > 0; lines--) {
      this.run(
        'INSERT INTO invoice_line SELECT NULL, :invoice, id, :quantity, round(price * :quantity, 2) FROM product WHERE id = :product',
        { invoice, product: randomInt(PRODUCTS) + 1, quantity: randomInt(1, 20) },
      );
    }
  }

  private write<Result>(work: () => Result): Result {
    return this.database.transaction(work).immediate();
  }

  private run(sql: string, ...values: unknown[]): Sqlite.RunResult {
    return this.database.prepare(sql).run(...values);
  }
}
