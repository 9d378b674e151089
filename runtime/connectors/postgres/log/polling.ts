import { setImmediate as nextTurn } from 'node:timers/promises';
import type { PostgresTarget } from '../connection/index.js';

const PATIENCE_MS = 250;

/** The queries that are about to be sent. */
const gathering = new Map<string, Promise<string | undefined>>();

/** Gives the present value of an expression that no setting affects, by calling `ask` or from another flow's call. */
export type Poll = (expression: string, ask: (expression: string) => Promise<string>) => Promise<string>;

/**
 * Flows that poll through one connection on the same beat share a query. If that fails or is slow, each asks for itself, so no
 * flow depends on another's session.
 */
export function pollOf(connection: string, { servers, database }: PostgresTarget): Poll {
  const place = JSON.stringify([connection, servers, database]);
  return async (expression, ask) => {
    const question = place + expression;
    if (gathering.has(question)) return (await gathering.get(question)) ?? ask(expression);
    const answer = nextTurn().then(() => {
      gathering.delete(question);
      return ask(expression);
    });
    gathering.set(question, ifPrompt(answer));
    return answer;
  };
}

function ifPrompt(answer: Promise<string>): Promise<string | undefined> {
  return new Promise((resolve) => {
    const giveUp = (): void => resolve(undefined);
    const timer = setTimeout(giveUp, PATIENCE_MS);
    void answer.then(resolve, giveUp).finally(() => clearTimeout(timer));
  });
}
