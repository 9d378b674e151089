import { afterAll, expect, test } from 'vitest';
import type { StoreKind } from './arena.js';
import { SLOW_FAULTS } from './faults.js';
import { Random } from './random.js';
import { type Outcome, playRound } from './round.js';

const { SLUICE_SEED: seed, SLUICE_ROUNDS: rounds, SLUICE_FAULTS_PER_ROUND: perRound } = process.env;

export function tortureSuite(store: StoreKind) {
  const slowFaults = new Random(`${seed}/${store}`).deck(SLOW_FAULTS.filter(({ only = store }) => only === store));
  const outcomes: Outcome[] = [];

  for (let round = 1; round <= Number(rounds); round++) {
    const [faults, slowFault] = [Number(perRound), slowFaults.next().value];
    test(`no row is lost, wrong or left over and no secret shows: round ${round}, SLUICE_SEED=${seed}`, async () => {
      const outcome = await playRound({ seed: `${seed}/${store}/${round}`, store, faults, slowFault });
      expect(outcome.struck).toHaveLength(faults);
      outcomes.push(outcome);
    });
  }

  afterAll(() => {
    const struck = outcomes.flatMap((outcome) => outcome.struck).sort();
    const sum = (field: 'transactions' | 'rows' | 'records') =>
      outcomes.reduce((sofar, each) => sofar + each[field], 0);
    const kinds = [...new Set(struck)].map((name) => `${struck.filter((each) => each === name).length}\t${name}`);
    const totals = `${sum('transactions')} transactions, ${sum('records')} records, ${sum('rows')} rows compared`;
    console.log([`Seed ${seed}, ${store} store: ${struck.length} faults survived, ${totals}`, ...kinds].join('\n'));
  });
}
