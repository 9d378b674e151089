import type { Problem } from '../errors.js';
import type { VerificationSummary } from '../status.js';
import type { TableVerification } from './verify.js';

export interface Verification extends VerificationSummary {
  tables: TableVerification[];
}

export function verificationOf(tables: TableVerification[], problem?: Problem): Verification {
  const sum = (field: 'rows' | 'missing' | 'different' | 'leftOver' | 'repaired'): number =>
    tables.reduce((sofar, table) => sofar + table[field], 0);
  const [missing, different, leftOver] = [sum('missing'), sum('different'), sum('leftOver')];
  return {
    endedAt: new Date().toISOString(),
    rows: sum('rows'),
    missing,
    different,
    leftOver,
    differences: missing + different + leftOver,
    repaired: sum('repaired'),
    problem: problem ?? tables.find((table) => table.problem)?.problem,
    tables,
  };
}

/** For status, which shows no keys. */
export function summaryOf({ tables: _, ...summary }: Verification): string {
  return JSON.stringify(summary);
}
