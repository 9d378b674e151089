/** Beyond this much in all, only the names of the tables are kept. */
const HELD_BYTES = 16 << 20;

/** An XA transaction. Its rows are logged when it is prepared, and it may still be rolled back. */
export interface Branch {
  /** The tables that it wrote to. */
  tables: Set<string>;
  /** Its table maps and row events. Undefined if they are too many, or if an earlier reader had them. */
  events?: Buffer[];
  bytes: number;
}

/** The XA transactions that are prepared and have not ended, by their id. No row of theirs goes into the store. */
export class Prepared {
  private readonly branches: Map<string, Branch>;
  private bytes = 0;

  constructor(stored: [string, string[]][]) {
    this.branches = new Map(stored.map(([xid, tables]) => [xid, { tables: new Set(tables), bytes: 0 }]));
  }

  get stored(): [string, string[]][] {
    return [...this.branches].map(([xid, { tables }]) => [xid, [...tables]]);
  }

  hold(branch: Branch, event: Buffer): void {
    if (this.bytes + branch.bytes + event.length > HELD_BYTES) this.forgetEvents(branch);
    if (!branch.events) return;
    branch.events.push(Buffer.from(event));
    branch.bytes += event.length;
  }

  forgetEvents(branch: Branch): void {
    branch.events = undefined;
    branch.bytes = 0;
  }

  add(xid: string, branch: Branch): void {
    this.branches.set(xid, branch);
    this.bytes += branch.bytes;
  }

  /** Undefined for one that was prepared before the flow began, or that may have written to any table. */
  take(xid: string): Branch | undefined {
    const branch = this.branches.get(xid);
    this.branches.delete(xid);
    this.bytes -= branch?.bytes ?? 0;
    return branch;
  }
}
