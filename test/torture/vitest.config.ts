import { randomInt } from 'node:crypto';
import { defineConfig } from 'vitest/config';
import { SoakReporter } from './reporter.js';

export default defineConfig(({ mode }) => {
  const soak = mode === 'soak';
  const {
    SLUICE_SEED = String(soak ? randomInt(1e9) : 1),
    // Two rounds use every source and every destination, and eighteen every pair of them.
    SLUICE_ROUNDS = soak ? '18' : '2',
    SLUICE_FAULTS = soak ? '5000' : '160',
  } = process.env;

  const project = (name: string, files: string, env: object = {}) => ({
    test: {
      name,
      include: [`test/torture/${files}.test.ts`],
      env: { AWS_EC2_METADATA_DISABLED: 'true', SLUICE_SEED, ...env },
      // Each wait in a round has a deadline of its own.
      testTimeout: 0,
      expect: { poll: { timeout: 60_000, interval: 100 } },
      hookTimeout: 120_000,
    },
  });
  const faultsAfter = (round: number) => Math.round((round * Number(SLUICE_FAULTS)) / Number(SLUICE_ROUNDS));
  const rounds = Array.from({ length: Number(SLUICE_ROUNDS) }, (_, index) =>
    project(`round-${index + 1}`, 'rounds', {
      SLUICE_ROUND: String(index + 1),
      SLUICE_ROUND_FAULTS: String(faultsAfter(index + 1) - faultsAfter(index)),
    }),
  );
  return {
    test: {
      projects: soak ? rounds : [...rounds, project('proofs', '{mutants,recovery}')],
      reporters: ['verbose', new SoakReporter(SLUICE_SEED)],
      // They wait much of the time, so they run side by side even on two processors.
      maxWorkers: soak ? 4 : 3,
    },
  };
});
