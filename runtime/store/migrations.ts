import { randomUUID } from 'node:crypto';
import { sql } from 'kysely';
import { Stalled } from '../model/errors.js';
import { createParts } from './parts.js';
import type { Db } from './rows.js';

/** The statement that tells a database not to compress a column, if it would. */
export type Uncompressed = (table: string, column: string) => string;

/** Entry n takes the store to format version n + 1. Released entries never change. */
const MIGRATIONS: ((uncompressed: Uncompressed) => string)[] = [
  (uncompressed) => `
    create table members (id text primary key, name text not null, "expiresAt" bigint not null);
    create table flows (
      name text primary key, holder text, lease bigint not null default 0, edition text, source text,
      checkpoint text, variation bigint not null default 0, "mayRestart" integer not null default 0, afresh integer not null default 0,
      "hasPast" integer not null default 0, suspended integer not null default 0,
      "outboxBytes" bigint not null default 0, "loadBytes" bigint not null default 0, run text,
      "scheduledUntil" bigint not null, observation text, handled text not null, verification text);
    create table tables (
      flow text not null, name text not null, definition text, fingerprint text, "schemaId" text,
      loadable integer not null default 0, phase text not null, problem text, gap text,
      "gapVariation" bigint not null default 0, sweep integer not null default 0,
      asked bigint not null default 0, load bigint,
      "loadRows" bigint not null default 0, "loadEstimate" bigint, "loadMessages" bigint not null default 0,
      "deliveredRecords" bigint not null default 0, "lastPublishedAt" bigint, primary key (flow, name));
    create index tables_by_phase on tables (phase, flow);
    create table schemas (id text primary key, body text not null);
    create table origins (
      address text not null, object text not null, flow text not null, origin text not null,
      primary key (address, object, flow));
    create table chunks (
      id text primary key, flow text not null, "table" text not null, load bigint not null, rest text not null,
      "claimedBy" text, attempts integer not null default 0, "notBefore" bigint not null default 0);
    create index chunks_by_flow on chunks (flow, id);
    create index chunks_by_table on chunks (flow, "table");
    create table messages (
      id text primary key, flow text not null, "table" text not null, kind text not null, "schemaId" text not null,
      state text not null, records bigint not null, bytes bigint not null, "storedBytes" bigint not null,
      variation bigint not null, "lastVariation" bigint not null, sequence bigint,
      "batchSize" bigint, "committedAt" bigint not null,
      "openedAt" bigint not null, "sealedAt" bigint, "sealedBy" text, problem text, detail text,
      "claimedBy" text, attempts integer not null default 0, "notBefore" bigint not null default 0);
    create index messages_by_state on messages (state, flow, id);
    create index messages_by_table on messages (flow, "table", state);
    create table pieces (
      message text not null, position bigint not null, records bigint not null, bytes bigint not null,
      crc32 bigint not null, adler32 bigint not null, data bytea not null, primary key (message, position));
    ${uncompressed('pieces', 'data')};
    create table ledger (flow text not null, key text not null, value text not null, primary key (flow, key));
    create table runs (
      id text primary key, flow text not null, trigger text not null, "startedAt" bigint not null, "endedAt" bigint,
      outcome text not null);
    create index runs_by_flow on runs (flow, "startedAt");
    create table "runTables" (
      run text not null, "table" text not null, "startedAt" bigint not null, "endedAt" bigint not null,
      records bigint not null, deletes bigint not null, bytes bigint not null, primary key (run, "table"));
    create table requests (
      id text primary key, flow text not null, action text not null, token text, options text not null,
      progress text, result text);
    alter table store add "lastEvent" bigint not null default 0;
    create table topics (name text primary key, bytes bigint not null, expired text not null);
    create table events (
      id bigint primary key, flow text not null, type text not null, status text not null, topic text, place bigint,
      open integer not null, "closesAt" bigint, "startedAt" bigint not null, "endedAt" bigint, rows bigint not null,
      "failedRows" bigint not null, "storedBytes" bigint not null, consumed bigint, "servedAs" bigint,
      "firstVariation" bigint, "lastVariation" bigint);
    create index events_by_flow on events (flow, id);
    create index events_by_place on events (topic, place);
    create index events_by_status on events (topic, status, place);
    create index events_by_opening on events (open, flow);
    create index events_by_serving on events ("servedAs") where "servedAs" is not null;
    create table entries (
      event bigint not null, position bigint not null, object text not null, "schemaId" text not null,
      records bigint not null, bytes bigint not null, crc32 bigint not null, adler32 bigint not null,
      data bytea not null, primary key (event, position));
    ${uncompressed('entries', 'data')};
    create table receipts (
      flow text not null, key text not null, digest text not null, event bigint not null, rows bigint not null,
      at bigint not null, primary key (flow, key));
    create index receipts_by_age on receipts (flow, at)`,
  () => `
    alter table flows add namespace text;
    create table orphans (
      name text not null, connection text not null, flow text not null, namespace text not null,
      source text not null, checkpoint text not null, reading text, primary key (name, connection));
    alter table flows add rounds text;
    alter table tables add "provenAt" bigint;
    alter table tables add differences bigint not null default 0;
    alter table tables add verdict text;
    create table bookmarks (flow text not null, "table" text not null, place text not null, primary key (flow, "table"));
    create table fingerprints (
      flow text not null, "table" text not null, block bigint not null, data bytea not null,
      primary key (flow, "table", block));
    alter table origins add former integer not null default 0;
    alter table tables add revision bigint not null default 0;
    alter table members add "runsOnce" integer not null default 0;
    alter table tables rename column fingerprint to shape;
    alter table tables add address text;
    update tables set address = substr(shape, 1, 22), shape = substr(shape, 24);
    alter table flows add census text;
    alter table tables add "rescuedRecords" bigint not null default 0;
    alter table tables add "prunedBelow" bigint not null default 0;
    alter table messages add "supersededBy" bigint;
    create table remains (flow text not null, object text not null, body text not null, primary key (flow, object));
    insert into ledger (flow, key, value)
      select flow, 'appended:' || name, '{"at":0,"variation":' || (select max(variation) from flows) || '}' from tables
      where loadable = 0 and definition like '%"key":[]%' and flow in (select name from flows where checkpoint is not null);
  `,
  (uncompressed) => `
    create table snapshots (
      flow text not null, "table" text not null, block bigint not null, keying text not null, basis text not null,
      entries bigint not null, data bytea not null, primary key (flow, "table", block));
    ${uncompressed('snapshots', 'data')};
    create table written (
      flow text not null, object text not null, key text not null, variation text not null, "claimedBy" text,
      primary key (flow, object, key));
    alter table messages add "refusedRows" bigint not null default 0;
    alter table messages add "partlyTaken" integer not null default 0;
    ${createParts(uncompressed)}`,
];

/** Runs inside a transaction that excludes every other. */
export async function migrate(tx: Db, uncompressed: Uncompressed = () => ''): Promise<void> {
  await sql`create table if not exists store (id text not null, version integer not null, moved integer not null default 0)`.execute(
    tx,
  );
  const found = await tx.selectFrom('store').select('version').executeTakeFirst();
  const version = found?.version ?? 0;
  if (version > MIGRATIONS.length) {
    throw new Stalled(
      'StoreTooNew',
      `The store has format ${version}, and this release reads up to ${MIGRATIONS.length}. Upgrade Sluice.`,
    );
  }
  if (version === MIGRATIONS.length) return;
  for (const migration of MIGRATIONS.slice(version)) {
    const statements = migration(uncompressed).split(';');
    for (const statement of statements) if (statement.trim()) await sql.raw(statement).execute(tx);
  }
  if (!found) await tx.insertInto('store').values({ id: randomUUID(), version }).execute();
  await tx.updateTable('store').set({ version: MIGRATIONS.length }).execute();
}
