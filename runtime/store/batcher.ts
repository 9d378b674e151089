import { v7 as uuid } from 'uuid';
import type { Piece } from '../model/payload.js';
import type { MessageRow, PieceRow, SealReason } from './rows.js';

/** What a row costs the store beyond its payload, roughly. */
export const ROW_BYTES = 200;

/** Transformed records of one table on their way into messages. */
export interface Output extends Pick<MessageRow, 'table' | 'kind' | 'schemaId' | 'variation' | 'committedAt'> {
  pieces: Piece[];
  deletes: number;
  readAt: number;
  /** A document is a message by itself. */
  schema?: { documents?: true };
  /** Why the rows of a `failed` output failed. */
  problem?: string;
  /** The first keys of those rows, which only `sluice errors` shows. */
  detail?: string | null;
}

/** In bytes before compression. */
export interface SealRule {
  /** A message is sealed before it would pass this size. */
  limit: number;
  /** A message is sealed once it has reached this size. */
  enough: number;
  /** Seal after each output, as when micro-batching is off. */
  eachOutput?: boolean;
}

export function emptyMessage(flow: string, output: Omit<Output, 'pieces' | 'deletes'>): MessageRow {
  const { table, kind, schemaId, variation, committedAt, readAt, problem = null, detail = null } = output;
  return {
    id: uuid(),
    flow,
    table,
    kind,
    schemaId,
    variation,
    lastVariation: variation,
    committedAt,
    openedAt: readAt,
    problem,
    detail,
    state: 'Open',
    records: 0,
    bytes: 0,
    storedBytes: ROW_BYTES,
    supersededBy: null,
    refusedRows: 0,
    partlyTaken: 0,
    sequence: null,
    batchSize: null,
    sealedAt: null,
    sealedBy: null,
    claimedBy: null,
    attempts: 0,
    notBefore: 0,
  };
}

export function addPiece(message: MessageRow, piece: Piece): PieceRow {
  const row = { ...piece, message: message.id, position: message.records };
  message.records += piece.records;
  message.bytes += piece.bytes;
  message.storedBytes += piece.data.length + ROW_BYTES;
  return row;
}

export function seal(message: MessageRow, reason: SealReason): void {
  message.state = message.kind === 'failed' ? 'Error' : 'Pending';
  message.sealedAt = Date.now();
  message.sealedBy = reason;
}

/** Fits outputs into each table's open message. It only decides; the caller stores `messages` and `pieces`. */
export class Batcher {
  /** Those that were opened, grown or sealed. */
  readonly messages = new Set<MessageRow>();
  readonly pieces: PieceRow[] = [];
  private readonly open: Map<string, MessageRow>;

  constructor(
    private readonly flow: string,
    open: MessageRow[],
  ) {
    this.open = new Map(open.map((message) => [laneOf(message), message]));
  }

  add(output: Output, rule: SealRule): void {
    const lane = laneOf(output);
    if (this.open.get(lane)?.schemaId !== output.schemaId) this.close(lane, 'Schema');
    for (const piece of output.pieces) {
      if ((this.open.get(lane)?.bytes ?? 0) + piece.bytes > rule.limit) this.close(lane, 'Limit');
      const message = this.open.get(lane) ?? emptyMessage(this.flow, output);
      this.open.set(lane, message);
      this.messages.add(message);
      this.pieces.push(addPiece(message, piece));
      message.variation = Math.min(message.variation, output.variation);
      message.lastVariation = Math.max(message.lastVariation, output.variation);
      if (message.bytes >= rule.enough) this.close(lane, 'Size');
    }
    if (rule.eachOutput || output.schema?.documents || output.kind === 'failed') this.close(lane, 'Arrival');
  }

  closeAll(reason: SealReason): void {
    for (const lane of this.open.keys()) this.close(lane, reason);
  }

  private close(lane: string, reason: SealReason): void {
    const message = this.open.get(lane);
    if (!message) return;
    seal(message, reason);
    this.messages.add(message);
    this.open.delete(lane);
  }
}

function laneOf({ kind, table }: Pick<Output, 'kind' | 'table'>): string {
  return `${kind} ${table}`;
}
