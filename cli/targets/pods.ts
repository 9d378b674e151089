import { createInterface } from 'node:readline';
import { PassThrough, type Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Api } from '../../operator/kube/api.js';
import { exec } from '../../operator/kube/exec.js';
import { pathOf } from '../../operator/kube/kinds.js';
import { PORT, PUBLISHER_LABEL, shortName } from '../../operator/kube/names.js';
import { isReady, type Pod as PodState } from '../../operator/kube/objects.js';
import { SluiceError } from '../../runtime/model/errors.js';
import type { PublisherReport } from '../../runtime/model/status.js';
import { BAD_INPUT, BadInput } from '../terminal/exit.js';
import type { Task } from '../terminal/progress.js';
import type { Session } from './target.js';

interface Pod extends PodState {
  spec: { containers: { name: string; args: string[] }[] };
}

const CONTAINER = 'publisher';

/** A ready pod of a publisher. Any one will do, since all of them share its store. */
export class PublisherPod {
  private constructor(
    private readonly api: Api,
    private readonly pod: Pod,
    private readonly session: Session,
  ) {}

  static async find(
    api: Api,
    namespace: string,
    publisher: string,
    session: Session,
  ): Promise<PublisherPod | undefined> {
    const { items } = await api.list<Pod>(pathOf('Pod', namespace), `${PUBLISHER_LABEL}=${shortName(publisher)}`);
    const pod = items.find((each) => !each.metadata.deletionTimestamp && isReady(each));
    return pod && new PublisherPod(api, pod, session);
  }

  report(): Promise<PublisherReport> {
    const { namespace, name } = this.pod.metadata;
    return this.api.call('GET', `${pathOf('Pod', namespace)}/${name}:${PORT}/proxy/status`);
  }

  /** Runs `sluice ARGS -o json` in the pod. A command that found faults exits with 1, and still has an answer. */
  async ask<T>(...args: string[]): Promise<T> {
    const stdout = new PassThrough();
    const answer = text(stdout);
    const failure = await this.run([...args, '-o', 'json'], stdout);
    stdout.end();
    if (failure && !(await answer)) throw failure;
    return JSON.parse(await answer) as T;
  }

  async print(...args: string[]): Promise<void> {
    const failure = await this.run(args, process.stdout);
    if (failure) throw failure;
  }

  private async run(args: string[], stdout: Writable): Promise<SluiceError | undefined> {
    // The command gets the plan, store and confinement of the pod's own `sluice run`.
    const own = this.pod.spec.containers.find(({ name }) => name === CONTAINER)!.args;
    const target = own.filter((arg, index) => index > 0 && arg !== '--listen' && own[index - 1] !== '--listen');

    const { display, signal } = this.session;
    const stderr = new PassThrough();
    const complaints: string[] = [];
    createInterface(stderr).on('line', (line) => {
      if (!line.startsWith('{"level":')) return void complaints.push(line);
      const { tasks } = JSON.parse(line) as { tasks?: Task[] };
      if (tasks) display.show(tasks);
    });
    const command = ['sluice', ...args, ...target];
    const code = await exec(this.api, {
      pod: this.pod.metadata,
      container: CONTAINER,
      command,
      stdout,
      stderr,
      signal,
    });
    if (code === 0) return undefined;
    const message = complaints.join('\n') || `The command in pod ${this.pod.metadata.name} exited with ${code}.`;
    return code === BAD_INPUT ? new BadInput(message) : new SluiceError('CommandFailed', message);
  }
}
