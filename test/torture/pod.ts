import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { run } from '../support/programs.js';
import { scratchDirectory } from '../support/sluice.js';

const CLOCK = new URL('clock.mjs', import.meta.url).href;

/** A `sluice run` process that is started again, on the same state and with the same clock, after it was ended. */
export class Pod {
  /** All that its processes have printed. */
  log = '';
  /** Set if a process ended that was not told to. */
  crash?: string;
  private readonly directory = scratchDirectory();
  private readonly clock = join(this.directory, 'clock');
  private child!: ChildProcess;
  private ending = false;
  private startedAt = 0;
  private behindMs = 0;

  constructor(
    private readonly main: string,
    private readonly manifests: string,
  ) {
    writeFileSync(this.clock, '0');
    this.start();
    onTestFinished(() => this.end('SIGKILL'));
  }

  /** As the store knows it. */
  get name() {
    return `${hostname()}-${this.child.pid}`;
  }

  /** Known once the present process listens. */
  get url() {
    return /"url":"(http:[^"]+)","msg":"Listening"/.exec(this.log.slice(this.startedAt))?.[1];
  }

  start() {
    const args = ['--import', CLOCK, ...this.argsOf('run', '--listen', '127.0.0.1:0')];
    const env = { ...process.env, CLOCK_BEHIND_FILE: this.clock };
    this.startedAt = this.log.length;
    this.ending = false;
    this.child = spawn(process.execPath, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
    for (const stream of [this.child.stdout!, this.child.stderr!]) {
      stream.setEncoding('utf8').on('data', (text) => (this.log += text));
    }
    this.child.on('close', (code, signal) => {
      if (!this.ending) this.crash = `${this.name} ended by itself (${code ?? signal})`;
    });
  }

  async end(signal: 'SIGKILL' | 'SIGTERM') {
    this.ending = true;
    if (this.child.kill(signal)) await once(this.child, 'close');
  }

  signal(signal: 'SIGSTOP' | 'SIGCONT') {
    this.child.kill(signal);
  }

  /** Returns the line that the process prints once its clock is set. */
  setClockBack(ms: number) {
    this.behindMs += ms;
    writeFileSync(this.clock, String(this.behindMs));
    this.child.kill('SIGUSR2');
    return `Clock behind by ${this.behindMs}\n`;
  }

  /** The kernel refuses this process every write beyond that offset in a file, and cuts short one that crosses it. */
  async limitFiles(bytes: number | 'unlimited') {
    await run('prlimit', ['--pid', String(this.child.pid), `--fsize=${bytes}:`]);
  }

  /** Undefined while the process cannot answer. */
  async get(path: string) {
    const reply = await fetch(`${this.url}${path}`, { signal: AbortSignal.timeout(2000) }).catch(() => undefined);
    return reply?.text().catch(() => undefined);
  }

  /** Runs another command beside the publisher, and gives all that it prints. */
  async command(...args: string[]) {
    const { stdout, stderr } = await run(process.execPath, this.argsOf(...args), { timeout: 120_000 });
    return stdout + stderr;
  }

  private argsOf(...args: string[]) {
    return [this.main, ...args, '-f', this.manifests, '--state', join(this.directory, 'state')];
  }
}
