import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ObjectSummary } from '../protocol.js';
import { logOut } from './api.js';
import { Chart } from './chart.js';
import { Compass, useCompass } from './compass.js';
import { clock, count, size } from './format.js';
import { type Followed, HistoryDialog } from './history.js';
import { useOverview } from './hooks.js';
import { Objects } from './objects.js';
import { Brand, Card } from './parts.js';

export function Lake({ onLoggedOut }: { onLoggedOut: (reason?: string) => void }): VNode {
  const { overview, seen, isLost } = useOverview(onLoggedOut);
  const compass = useCompass();
  const [followed, follow] = useState<Followed>();
  const objects = overview?.objects ?? [];
  return (
    <>
      <button class="skip" onClick={() => compass.box.current?.focus()}>
        Skip to the query
      </button>
      <header>
        <Brand />
        <p id="summary">{overview && summaryOf(objects)}</p>
        <p class={isLost ? 'pulse lost' : 'pulse'}>{isLost ? 'Offline' : overview ? 'Live' : 'Connecting'}</p>
        <button onClick={() => void logOut().then(() => onLoggedOut())}>Log out</button>
      </header>
      {isLost && (
        <p class="banner" role="alert">
          The lake does not answer. {seen && `These figures are from ${clock(seen)}.`} The page goes on when it is back.
        </p>
      )}
      <main class={isLost ? 'stale' : undefined}>
        {overview && !overview.arrivals && <FirstSteps />}
        {overview?.arrivals && <Chart {...overview.arrivals} />}
        {objects.length > 0 && <Objects objects={objects} onQuery={compass.show} onFollow={follow} />}
        <Compass {...compass} example={objects.find(({ queries }) => queries)?.queries?.current} onFollow={follow} />
      </main>
      {followed && (
        <HistoryDialog
          {...followed}
          keyNames={objects.find(({ name }) => name === followed.object)?.key ?? []}
          onClose={() => follow(undefined)}
        />
      )}
    </>
  );
}

function summaryOf(objects: ObjectSummary[]): string {
  const sum = (figure: 'records' | 'dataObjects' | 'bytes'): number =>
    objects.reduce((all, each) => all + each[figure], 0);
  return `${count(sum('records'), 'record')} in ${count(sum('dataObjects'), 'data object')}, ${size(sum('bytes'))}`;
}

function FirstSteps(): VNode {
  return (
    <Card title="Nothing has arrived yet">
      <ol class="steps">
        <li>
          Start the lake with <code>--write-ionapi lake.ionapi</code>, if you have no such file.
        </li>
        <li>
          Give that file to an <code>infor</code> connection as its <code>ionApiSecretRef</code>, and make the
          connection a flow's destination. Any other client of Infor's Data Lake can use the file too.
        </li>
        <li>
          Publish with <code>sluice run -f manifests/</code>. Records show here as they arrive.
        </li>
      </ol>
      <p>
        To see a full lake first, run <code>sluice demo --keep</code>.
      </p>
    </Card>
  );
}
