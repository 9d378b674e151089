import { expect, test } from 'vitest';
import { plannedFlowsOf } from '../../operator/children/moves.js';
import { nextMoveStep } from '../../operator/reconcilers/move.js';
import { moveOrderOf } from '../../runtime/model/move.js';
import { flow } from '../support/sluice.js';

const SPEC = {
  publisherRef: { name: 'new' },
  source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'invoice' }] } },
  destination: { files: { connectionRef: { name: 'out' } } },
};

/** Publishers `old` and `new` with two pods each, and a flow that `old` has and `new` is to get. */
function cluster(spec = {}) {
  const stored: any = {
    ...flow('erp', { ...SPEC, ...spec }, { namespace: 'sales', uid: 'u', generation: 2 }),
    status: { publisher: 'old' },
  };
  const publishers = new Set(['old', 'new']);
  const pods = [...publishers].flatMap((name) =>
    [0, 1].map((n) => ({
      metadata: {
        uid: name + n,
        labels: { 'sluice.dev/publisher': name },
        ownerReferences: [{ name: `sluice-${name}` }],
      },
    })),
  );
  const scope: any = {
    answers: new Map(),
    caches: {
      DataPublisher: { get: (_: string, name: string) => publishers.has(name) && { spec: {} } },
      PublicationFlow: { in: () => [stored] },
      Pod: { in: () => pods },
      Service: { get: () => ({ spec: { clusterIP: 'fd00::1' } }) },
    },
  };
  return {
    stored,
    publishers,
    /** What each pod of a publisher says that it is ready for. */
    report: (name: string, ...moves: (string | undefined)[]) => {
      const flowsFor = (readyForMove?: string) => [{ uid: 'u', generation: stored.metadata.generation, readyForMove }];
      scope.answers.set(
        `sales/${name}`,
        moves.map((move, n) => ({ uid: name + n, report: { flows: flowsFor(move) } })),
      );
    },
    step: () => (stored.status = nextMoveStep(scope, stored, 'old').placement),
    /** What the plans of `old` and `new` have their pods do. */
    roles: () =>
      ['old', 'new'].map((name) => {
        const [planned] = plannedFlowsOf(scope, 'sales', name) as any[];
        if (!planned) return 'nothing';
        expect(planned.spec.publisherRef).toEqual({ name });
        const { move } = moveOrderOf(planned);
        expect(planned.spec.suspend).toBe(move && true);
        return move ? (move.from ?? 'offer') : 'run';
      }),
  };
}

test('a flow stops only once its new publisher runs, and runs there only once every pod has done its part', () => {
  const { report, step, roles } = cluster();
  report('new');
  step();
  expect(roles()).toEqual(['run', 'nothing']);
  report('new', undefined, undefined);
  const { id } = step().move!;
  for (const said of [[id], [id, undefined], [id, 'an earlier move']]) {
    report('old', ...said);
    step();
    expect(roles()).toEqual(['offer', 'nothing']);
  }
  report('old', id, id);
  report('new', id, undefined);
  step();
  step();
  expect(roles()).toEqual(['offer', 'http://[fd00::1]:8080']);
  report('new', id, id);
  expect(step()).toEqual({ publisher: 'new', lastMove: id });
  expect(roles()).toEqual(['nothing', 'run']);
});

test('a change of the spec, or the loss of the new publisher, calls a move off', () => {
  const { stored, report, step, roles } = cluster();
  const { id } = step().move!;
  report('old', id, id);
  step();
  stored.metadata.generation++;
  expect(roles()).toEqual(['run', 'nothing']);
  report('new', id, id);
  expect(step()).toMatchObject({ publisher: 'old', move: { id: expect.not.stringMatching(id), stage: 'Stopping' } });
  report('new');
  step();
  expect(roles()).toEqual(['run', 'nothing']);
});

test('a flow that is invalid stays where it is', () => {
  expect(cluster({ schedule: 'x' }).step()).toEqual({ publisher: 'old' });
});

test('a flow on a topic, or one whose publisher is gone, changes over without its state', () => {
  const [onTopic, orphaned] = [cluster({ destination: { topic: { name: 'sales' } } }), cluster()];
  orphaned.publishers.delete('old');
  for (const { step, roles } of [onTopic, orphaned]) {
    step();
    expect(roles()).toEqual(['nothing', 'run']);
  }
});

test("a flow's author cannot give a publisher orders", () => {
  const { stored, roles } = cluster({ publisherRef: { name: 'old' } });
  stored.metadata.annotations = { 'sluice.dev/move': JSON.stringify({ move: { id: 'a', token: 'b' } }) };
  expect(roles()).toEqual(['run', 'nothing']);
});
