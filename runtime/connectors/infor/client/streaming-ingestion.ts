import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { Rejected, type SluiceError, Stalled, Throttled, Transient } from '../../../model/errors.js';
import { ENVELOPE_COMPLAINT, STREAMING } from './protocol.js';
import type { Service } from './service.js';
import { shareOf } from '../../../kit/http/gate.js';
import { sharedBy } from '../../../kit/http/shared.js';
import { StreamSocket } from './stream-socket.js';

const IDLE_MS = 60_000;
const FIRST_ACK_MS = 20_000;
/** After this time a record is taken to have arrived, acknowledged or not, and its call leaves the rate gate. */
const TRANSIT_MS = 1000;

const field = z.union([z.string(), z.number()]).transform(String).catch('');
const acknowledgement = z.object({ result: field, correlationId: field, code: field, message: field });
type Acknowledgement = z.output<typeof acknowledgement>;

const backlogs = sharedBy<{ records: number }>();

/** Each delivery has a socket to itself, so that an answer without an id is still known to be about it. */
export class StreamingIngestion {
  private readonly idle = new Map<StreamSocket, NodeJS.Timeout>();
  private readonly backlog: { records: number };
  /** How long to wait for an acknowledgement. It starts short, and doubles after each timeout for a slow service. */
  private patienceMs = FIRST_ACK_MS;

  constructor(
    private readonly service: Service,
    private readonly logicalId: string,
  ) {
    this.backlog = backlogs([service.peer, service.endpoint.tenant], () => ({ records: 0 }));
  }

  /** How long these records would take, behind those that the tenant's flows are streaming now. */
  millisFor(records: number): number {
    const { calls, perMs } = shareOf(STREAMING.rate);
    return ((this.backlog.records + records) / calls) * perMs;
  }

  /** Resolves once every record is acknowledged. While records get through, it reconnects and sends the rest again. */
  async send(objectName: string, records: Buffer[], signal: AbortSignal): Promise<void> {
    const unacknowledged = new Map<string, Buffer>(records.map((record) => [randomUUID(), record]));
    this.backlog.records += unacknowledged.size;
    try {
      while (unacknowledged.size > 0) {
        const before = unacknowledged.size;
        const socket = await this.socket(signal);
        try {
          await this.carry(socket, objectName, unacknowledged, signal);
          const timer = setTimeout(() => this.retire(socket), IDLE_MS);
          this.idle.set(socket, timer);
        } catch (error) {
          socket.close();
          if (!(error instanceof Transient) || unacknowledged.size === before) throw error;
        }
      }
    } finally {
      this.backlog.records -= unacknowledged.size;
    }
  }

  async check(signal: AbortSignal): Promise<void> {
    (await StreamSocket.open(this.service, signal)).close();
  }

  close(): void {
    for (const socket of this.idle.keys()) this.retire(socket);
  }

  private retire(socket: StreamSocket): void {
    clearTimeout(this.idle.get(socket));
    this.idle.delete(socket);
    socket.close();
  }

  private async socket(signal: AbortSignal): Promise<StreamSocket> {
    const { credentials, url } = this.service.endpoint;
    const authorization = await credentials.authorization('GET', url, signal);
    for (const [socket, timer] of this.idle) {
      if (socket.closed.aborted || socket.authorization !== authorization) {
        this.retire(socket);
        continue;
      }
      clearTimeout(timer);
      this.idle.delete(socket);
      return socket;
    }
    // After a 429, connecting waits too.
    return this.service.gate(STREAMING.rate).pass(signal, () => StreamSocket.open(this.service, signal));
  }

  /** Takes each record out of `records` when it is acknowledged. */
  private async carry(
    socket: StreamSocket,
    objectName: string,
    records: Map<string, Buffer>,
    signal: AbortSignal,
  ): Promise<void> {
    const inFlight = new Map<string, () => void>();
    const giveUp = (): void => socket.close(signal.reason);
    const overdue = setTimeout(() => inFlight.size > 0 && socket.close(this.noAcknowledgement()), this.patienceMs);
    let settle = (): void => {};
    const settled = new Promise<void>((resolve) => (settle = resolve));
    socket.onAnswer = (text) => {
      const answer = acknowledgementOf(text);
      if (answer.result.toLowerCase() !== 'ok') return socket.close(this.refusal(answer, objectName));
      if (!inFlight.has(answer.correlationId)) return;
      inFlight.get(answer.correlationId)!();
      inFlight.delete(answer.correlationId);
      records.delete(answer.correlationId);
      this.backlog.records--;
      overdue.refresh();
      if (records.size === 0) settle();
    };
    signal.addEventListener('abort', giveUp);
    socket.closed.addEventListener('abort', settle);
    try {
      signal.throwIfAborted();
      for (const [correlationId, record] of records) {
        const leave = await this.service.gate(STREAMING.rate).enter(socket.closed);
        setTimeout(leave, TRANSIT_MS).unref();
        if (inFlight.size === 0) overdue.refresh();
        inFlight.set(correlationId, leave);
        this.service.endpoint.ration?.allowance.count('streamedRecord');
        const payload = record.toString('base64');
        socket.send(JSON.stringify({ objectName, correlationId, fromLogicalId: this.logicalId, payload }));
      }
      await settled;
      if (records.size > 0) throw socket.closed.reason;
    } finally {
      clearTimeout(overdue);
      socket.onAnswer = undefined;
      signal.removeEventListener('abort', giveUp);
      socket.closed.removeEventListener('abort', settle);
    }
  }

  private noAcknowledgement(): SluiceError {
    const seconds = this.patienceMs / 1000;
    this.patienceMs = Math.min(2 * this.patienceMs, STREAMING.longestAckMs);
    return new Transient('Timeout', `${this.service.peer} acknowledged nothing for ${seconds} s.`);
  }

  private refusal({ code, message }: Acknowledgement, objectName: string): SluiceError {
    const answer = `${this.service.peer} refused a record${/^\w{1,64}$/.test(code) ? ` (${code})` : ''}.`;
    if (STREAMING.codes.throttled.test(code)) {
      this.service.gate(STREAMING.rate).pause(STREAMING.rate.perMs);
      return new Throttled(answer, STREAMING.rate.perMs);
    }
    if (ENVELOPE_COMPLAINT.test(`${code} ${message}`)) {
      const fix = `Check the logical ID ${this.logicalId}, and that the Data Catalog has ${objectName}.`;
      return new Stalled('EnvelopeRefused', `${answer} ${fix}`);
    }
    return STREAMING.codes.content.test(code)
      ? new Rejected('ContentRefused', answer)
      : new Transient('Unavailable', answer);
  }
}

function acknowledgementOf(text: string): Acknowledgement {
  try {
    return acknowledgement.parse(JSON.parse(text));
  } catch {
    return acknowledgement.parse({});
  }
}
