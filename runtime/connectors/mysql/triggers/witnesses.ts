import { alarm, type Journal } from '../../../kit/triggers/journal.js';
import { tableId } from '../../../kit/triggers/names.js';
import { keyColumnsOf } from '../../../model/schema.js';
import type { SourceTable } from '../../../model/source.js';
import { parseName } from '../../../model/table-names.js';
import { type MysqlSession, quoteName, quoteText } from '../connection/index.js';
import { sqlName } from '../tables/catalog.js';
import type { Memo } from '../tables/rows.js';
import { literalOf, loggedKey, parseKey } from '../tables/values.js';

/** The witnesses of a table or of one partition. */
interface Panel {
  /** A checksum of each row, by its key as the log holds it. */
  rows: Record<string, string>;
  /** There were no other rows. */
  whole: boolean;
}

/** By partition. A table without partitions has the one named ''. */
type Panels = Record<string, Panel>;

/**
 * Without PROCESS, the catalog shows no TRUNCATE and no exchanged partition. So two rows of each partition are remembered.
 * A witness that is gone or different with no entry in the log proves such a statement, and one that is untouched
 * disproves it. If all of them were written to, nothing is known, and the table is reloaded too.
 */
export class Witnesses {
  private readonly id: string;
  private readonly from: string;
  private partitions: string[] = [];

  constructor(
    private readonly session: MysqlSession,
    private readonly journal: Journal,
    private readonly table: SourceTable,
    private readonly hasCursor: boolean,
  ) {
    this.id = tableId(table);
    this.from = `FROM ${sqlName(parseName(table.name))}`;
  }

  /** `purging` are the keys whose entries are about to go. */
  async check(purging: Set<string>): Promise<void> {
    const { journal } = this;
    this.partitions = await partitionsOf(this.session, this.table.name);
    const name = `witnesses ${this.id}`;
    const stored = (await journal.session.query(`SELECT ${journal.value(name)}`))[0]![0];
    const old = parsePanels(stored);
    // New witnesses are chosen before the old ones are checked, so that no moment is uncovered.
    const successors = await this.choose();
    const present = await this.checksums(Object.values(old).flatMap(({ rows }) => Object.keys(rows)));
    const isTouched = ([key, sum]: [string, string]): boolean =>
      purging.has(key) || !present.has(key) || (sum !== '' && present.get(key) !== sum);

    const next = { ...successors };
    let suspect = false;
    for (const [partition, panel] of Object.entries(old)) {
      const witnesses = Object.entries(panel.rows);
      const touched = witnesses.filter(isTouched).map(([key]) => key);
      if (touched.length > 0) {
        const logged = await this.logged(Object.keys(panel.rows));
        suspect ||= touched.some((key) => !logged.has(key)) || (!panel.whole && logged.size === witnesses.length);
      } else if (witnesses.length === 0 && (await this.cameUnlogged(Object.keys(successors[partition]?.rows ?? {})))) {
        suspect = true;
      } else if (partition in next && (!panel.whole || purging.size === 0)) {
        // New rows become witnesses only as their entries go, or they would all count as written to.
        next[partition] = panel;
      }
    }
    const text = JSON.stringify(next);
    if (text === stored && !suspect) return;
    const alarms = suspect ? [journal.session.logging(this.id, alarm('MaybeTruncated'))] : [];
    await journal.session.transact([...alarms, ...journal.setting(name, text)]);
  }

  /** The first and the last row of each partition. */
  private async choose(): Promise<Panels> {
    const partitions = this.partitions.length > 0 ? this.partitions : [''];
    const selects = partitions.flatMap((partition) => {
      const from = `${this.from} ${partition && `PARTITION (${quoteName(partition)})`}`;
      const end = (direction: string): string =>
        `(SELECT ${quoteText(partition)}, ${this.cells()}, (SELECT 1 ${from} LIMIT 2, 1) ${from}
          ORDER BY ${(this.table.memo as Memo).order.map((name) => `${quoteName(name)} ${direction}`).join()} LIMIT 1)`;
      return [end('ASC'), end('DESC')];
    });
    const panels: Panels = Object.fromEntries(partitions.map((partition) => [partition, { rows: {}, whole: true }]));
    const ends = await this.session.query<[string, string, string, string | null]>(selects.join(' UNION ALL '));
    // A key with a byte that has no Unicode could not be found again.
    const findable = await this.checksums(ends.map(([, key]) => key));
    for (const [partition, key, sum, third] of ends) {
      if (findable.has(key)) panels[partition]!.rows[key] = sum;
      panels[partition]!.whole = third === null;
    }
    return panels;
  }

  private async checksums(keys: string[]): Promise<Map<string, string>> {
    if (keys.length === 0) return new Map();
    const columns = keyColumnsOf(this.table);
    const conditions = keys.map((key) =>
      parseKey(this.table, key)
        .map((cell, place) => `${quoteName(columns[place]!.name)} = ${literalOf(cell, columns[place]!)}`)
        .join(' AND '),
    );
    const sql = `SELECT ${this.cells()} ${this.from} WHERE ${conditions.join(' OR ')}`;
    return new Map(await this.session.query<[string, string]>(sql));
  }

  /** A row's key and checksum. Only an exchanged partition changes a row unseen, and under a cursor any write may. */
  private cells(): string {
    const sums = this.table.columns.map(({ name }) => `IFNULL(CRC32(${quoteName(name)}), '')`);
    const checksum = this.watchesValues() ? `CONCAT(CRC32(CONCAT_WS(',', ${sums.join()})))` : `''`;
    return `${loggedKey(this.table, quoteName)}, ${checksum}`;
  }

  private watchesValues(): boolean {
    return this.partitions.length > 0 && !this.hasCursor;
  }

  /** Whether rows appeared in an empty partition without log entries. */
  private async cameUnlogged(keys: string[]): Promise<boolean> {
    return this.watchesValues() && keys.length > 0 && (await this.logged(keys)).size < keys.length;
  }

  private async logged(keys: string[]): Promise<Set<string>> {
    const entries = `SELECT DISTINCT row_key FROM ${this.journal.session.log} WHERE table_id = ? AND row_key IN (?)`;
    return new Set((await this.session.query<[string]>(`${entries} LIMIT ${keys.length}`, [this.id, keys])).flat());
  }
}

/** Format 1 held a list of keys. */
function parsePanels(stored: string | null | undefined): Panels {
  const parsed = JSON.parse(stored ?? '{}') as Panels | string[];
  if (!Array.isArray(parsed)) return parsed;
  return { '': { rows: Object.fromEntries(parsed.map((key) => [key, ''])), whole: true } };
}

/** The names of a table's partitions, or of their subpartitions. */
async function partitionsOf(session: MysqlSession, table: string): Promise<string[]> {
  const { schema, name } = parseName(table);
  const rows = await session.query<[string]>(
    `SELECT IFNULL(subpartition_name, partition_name) FROM information_schema.partitions
     WHERE table_schema = ? AND table_name = ? AND partition_name IS NOT NULL ORDER BY 1`,
    [schema, name],
  );
  return rows.flat();
}
