import type { Transform } from '../../../crds/index.js';
import { digest } from '../../model/digest.js';
import { Stalled } from '../../model/errors.js';
import type { Declaration, SourceTable } from '../../model/source.js';
import { holdsBackColumns, transformsOf } from '../../model/transforms.js';
import { shareThread } from '../../model/turns.js';
import { readFlow } from '../../store/flows.js';
import { remainsOf } from '../../store/remains.js';
import { definitionOf, parsed } from '../../store/rows.js';
import { tablesOf } from '../../store/tables.js';
import { clearColumnsOf } from '../../transform/layout.js';
import { checkNamesakes, follow, isSameTable, mentions } from '../../transform/lineage.js';
import { checkNewcomer, checkNewObject } from '../../transform/newcomers.js';
import { Flow } from '../flow.js';

/** What a flow knows of its database's tables. */
export interface Census {
  /** A digest of `tables` and `excludeTables`. */
  choice: string;
  /** The tables that existed when the flow began, or that it has published. */
  known: string[];
  /** The tables that came later, and that the flow does not list. */
  unlisted: string[];
}

export interface Vetted {
  /** Each declared table with the lineage of its columns, or why it is held. */
  verdicts: Map<SourceTable, SourceTable | Stalled>;
  census?: Census;
}

/** Holds any table in which an excluded or hashed column could be published under another name. */
export async function vet(flow: Flow, declaration: Declaration, afresh: boolean): Promise<Vetted> {
  const { spec } = flow.manifest;
  const { tables } = declaration;
  const rows = await tablesOf(flow.db, flow.name);
  const stored = new Map(rows.flatMap((row) => (row.definition ? [[row.name, definitionOf(row)] as const] : [])));
  const departed = (await remainsOf(flow.db, flow.name)).flatMap(({ departed }) => departed?.table ?? []);
  const present = [...tables.map(({ name }) => name), ...(declaration.refused ?? []).map(({ table }) => table)];
  const isPresent = new Set(present);
  const gone = [...[...stored.values()].filter(({ name }) => !isPresent.has(name)), ...departed];

  const { source } = flow.traits;
  const choice = digest(source.choice?.tables, source.choice?.excludeTables);
  const last = parsed<Census>((await readFlow(flow.db, flow.name)).census);
  const isFirst = !last && rows.length === 0;
  // The first release kept no census.
  const known = new Set(
    last?.known ?? [...(isFirst ? present : rows.map(({ name }) => name)), ...(declaration.unlisted ?? [])],
  );
  const wasHeld = new Set(rows.filter(({ definition }) => definition === null).map(({ name }) => name));
  const around = {
    source,
    transforms: spec.transforms,
    earlier: [...stored.values(), ...departed],
    objects: tables.map(({ object }) => object),
  };

  const vetOne = async (table: SourceTable): Promise<SourceTable> => {
    const before = stored.get(table.name) ?? formerOf(table, gone, spec.transforms);
    if (before) checkNewObject(before, table, spec.transforms);
    if (!source.choice)
      return before && table.columns.some(({ native }) => native) ? follow(before, table, spec.transforms) : table;
    // Earlier renames were lost with the store, so only the names are left to go by.
    const isForgotten = isFirst && afresh;
    const isNew = !known.has(table.name) && before?.name !== table.name;
    if (isNew || (isForgotten && isNamedAfterGuarded(table, spec.transforms))) {
      const isAsked = !table.matched || (last !== undefined && last.choice !== choice && !wasHeld.has(table.name));
      await checkNewcomer(table, around, !isAsked && !(before && isSameTable(before, table)));
    }
    if (before) return follow(before, table, spec.transforms);
    if (isNew || isForgotten) checkNamesakes(table, spec.transforms);
    return table;
  };

  const verdicts: Vetted['verdicts'] = new Map();
  // Known tables go first, since their renamed columns affect the check of new ones.
  for (const table of tables.toSorted((a, b) => Number(stored.has(b.name)) - Number(stored.has(a.name)))) {
    await shareThread();
    const verdict = await vetOne(table).catch((error: unknown) => {
      if (error instanceof Stalled) return error;
      throw error;
    });
    verdicts.set(table, verdict);
    if (verdict instanceof Stalled) known.delete(table.name);
    else known.add(table.name);
    if (!(verdict instanceof Stalled) && verdict.lineage) around.earlier.push(verdict);
  }
  const { unlisted } = declaration;
  if (!unlisted) return { verdicts };
  const stillKnown = [...present, ...unlisted].filter((name) => known.has(name));
  return { verdicts, census: { choice, known: stillKnown, unlisted: unlisted.filter((name) => !known.has(name)) } };
}

/** Finds a table that is gone and may have been renamed to this one. */
function formerOf(table: SourceTable, gone: SourceTable[], transforms: Transform[]): SourceTable | undefined {
  const hasAllPublishedOf = (other: SourceTable): boolean => {
    const clear = clearColumnsOf(other, transformsOf(other.object, transforms));
    const isGuarded = clear.size < other.columns.length;
    return isGuarded && [...clear].every((wanted) => table.columns.some(({ name }) => name === wanted));
  };
  return (
    gone.find((other) => isSameTable(other, table)) ??
    gone.find(({ object }) => object === table.object) ??
    gone.find(hasAllPublishedOf)
  );
}

function isNamedAfterGuarded({ object }: SourceTable, transforms: Transform[]): boolean {
  return transforms.some((transform) => holdsBackColumns(transform) && mentions(object, transform.object));
}
