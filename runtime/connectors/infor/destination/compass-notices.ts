import { Decimal } from 'decimal.js';
import type { Message } from '../../../model/destination.js';
import { Payload } from '../../../model/payload.js';
import type { Column } from '../../../model/schema.js';
import { COMPASS } from '../client/protocol.js';

const { whole, scale } = COMPASS.digits;

/** A property's value, if it is long, has an exponent, or is no finite number. Most are none of these. */
const SUSPECT = String.raw`:(-?(?:\d{${whole + 1}}|\d+\.\d{${scale + 1}}|[\d.]+[eE])[\d.eE+-]*|"NaN"|"-?Infinity")`;

export function staleDefinition(object: string): string {
  return (
    `Compass may keep its old definition of ${object}, which has new or wider properties. Unless Metadata ` +
    `Synchronization is on, run in Compass: EXEC INFOR.CLEAR_TABLE('${object}', 'true')`
  );
}

function mayOverflow({ type, array, precision, scale: places = 0 }: Column): boolean {
  if (array || (type !== 'decimal' && type !== 'float')) return false;
  return type === 'float' || precision === undefined || places > scale || precision - places > whole;
}

function fits(json: string): boolean {
  if (json.startsWith('"')) return false;
  // The pattern can also match inside a string.
  if (Number.isNaN(Number(json))) return true;
  const number = new Decimal(json);
  return number.decimalPlaces() <= scale && number.abs().lt(`1e${whole}`);
}

/**
 * Looks for numbers that Compass cannot hold, in each column whose type allows them, until it has found one. It reads
 * only the first piece of a message, so that loads are not slowed.
 */
export class NumberWatch {
  private readonly found = new Set<string>();

  async noticesFor({ schema: { object, columns }, payload }: Pick<Message, 'schema' | 'payload'>): Promise<string[]> {
    const open = new Map(
      columns
        .filter((column) => mayOverflow(column) && !this.found.has(`${object}.${column.name}`))
        .map(({ name }) => [Buffer.from(JSON.stringify(name)).toString('latin1'), name]),
    );
    if (open.size === 0) return [];
    const names: string[] = [];
    for await (const lines of new Payload(payload.pieces.slice(0, 1)).fleetingNdjson()) {
      const text = lines.toString('latin1');
      for (const { 1: json, index } of text.matchAll(new RegExp(`"${SUSPECT}`, 'g'))) {
        const label = [...open.keys()].find((each) => text.endsWith(each, index + 1));
        if (label === undefined || fits(json!)) continue;
        names.push(open.get(label)!);
        open.delete(label);
      }
    }
    for (const name of names) this.found.add(`${object}.${name}`);
    return names.map(
      (name) =>
        `${name} of ${object} has numbers that Compass cannot hold, since it keeps ${whole} digits before the point and ` +
        `${scale} after it. The lake has them exactly. To query them so, publish string() of the column as a calculated field.`,
    );
  }
}
