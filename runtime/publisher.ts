import { setMaxListeners } from 'node:events';
import { Publisher, type PublisherSettings } from './engine/membership/publisher.js';
import { unfinished } from './engine/membership/report.js';
import type { Address } from './http/server.js';
import { beats } from './model/beats.js';
import type { Plan } from './model/plan.js';
import type { PublisherReport } from './model/status.js';
import { abortable, scoped, sleep, Wakeup } from './model/waiting.js';
import { stampOf } from './plan/watch.js';

export interface PublisherOptions extends PublisherSettings {
  load(): Promise<Plan>;
  /** The files and directories that `load` reads. A change to them is applied in place. */
  watch: string[];
  listen?: Address;
  signal: AbortSignal;
  /** Called several times a second, for showing progress. */
  onReport?(report: PublisherReport): void;
}

/** How long a shutdown waits. Giving up loses nothing, since it is no worse than a kill. */
const SHUTDOWN_MS = 8000;

/** Publishes until `signal` aborts. With `once` it ends by itself, and tells what is still wrong. */
export async function runPublisher(options: PublisherOptions): Promise<string[]> {
  const { listen, log, once, only, signal } = options;
  // Hundreds of flows and batches listen to the same few signals.
  setMaxListeners(0);
  const stamp = stampOf(options.watch);
  const publisher = new Publisher(await options.load(), options);
  const server = listen && (await (await import('./http/server.js')).serve(publisher, listen));
  if (server) log.info({ url: server.listeningOrigin }, 'Listening');

  const overdue = new AbortController();
  signal.addEventListener('abort', () => setTimeout(() => overdue.abort(), SHUTDOWN_MS).unref());
  try {
    const report = await scoped(signal, ({ signal: running }) => {
      if (!once) followPlan(publisher, options, stamp, running).catch(() => undefined);
      if (options.onReport) showProgress(publisher, options, running).catch(() => undefined);
      return abortable(publisher.run(running), overdue.signal).catch((error: unknown) => {
        if (!signal.aborted) throw error;
      });
    });
    if (!report) return once ? ['Interrupted before everything was delivered. Run it again to go on.'] : [];
    options.onReport?.(report);
    return report.flows.filter(({ name }) => only?.includes(name) ?? true).flatMap(unfinished);
  } finally {
    await server?.close();
  }
}

async function followPlan(
  publisher: Publisher,
  options: PublisherOptions,
  stamp: string,
  signal: AbortSignal,
): Promise<void> {
  let applied = stamp;
  for await (const _ of beats(500, signal)) {
    const seen = stampOf(options.watch);
    if (seen === applied) continue;
    // A file that is still being written may be valid and yet lack half of its flows.
    await sleep(100, signal);
    if (stampOf(options.watch) !== seen) continue;
    applied = seen;
    try {
      publisher.apply(await options.load());
      options.log.info('Manifests applied');
    } catch (error) {
      options.log.error(
        `The manifests changed and cannot be applied, so the last good ones stay: ${(error as Error).message}`,
      );
    }
  }
}

function showProgress(publisher: Publisher, options: PublisherOptions, signal: AbortSignal): Promise<never> {
  const show = (): Promise<void> =>
    publisher.report().then(
      (report) => options.onReport?.(report),
      () => undefined,
    );
  return new Wakeup().repeat(show, signal, 250);
}
