import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const TICKS_PER_SECOND = 100;
const SAMPLE_MS = 50;

/** Node's settings in the caller's shell would be measured too. Extra certificates alone add 40 ms to each start. */
const PLAIN_ENV = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('NODE_')));

export interface Sample {
  seconds: number;
  cpuSeconds: number;
  peakMiB: number;
}

export type Running = ReturnType<typeof start>;

export const scratch = mkdtempSync(join(tmpdir(), 'sluice-bench-'));
export const newFolder = (): string => mkdtempSync(join(scratch, 'run-'));
export const remove = (path: string): void => rmSync(path, { recursive: true, force: true, maxRetries: 3 });
// Each server and process adds a listener.
process.setMaxListeners(0).on('exit', () => remove(scratch));

/** A child process, watched from outside through /proc. It does not outlive the benchmark. */
export function start(command: string, args: string[], env = PLAIN_ENV) {
  const startedAt = performance.now();
  const child = spawn(command, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));

  let last = { cpuSeconds: 0, peakMiB: 0, residentMiB: 0 };
  const usage = () => ({ ...(last = usageOf(child.pid!) ?? last), seconds: (performance.now() - startedAt) / 1000 });
  const timer = setInterval(usage, SAMPLE_MS);
  const kill = () => child.kill('SIGKILL');
  process.prependListener('exit', kill);
  const closed = once(child, 'close').then(([code]) => {
    clearInterval(timer);
    process.off('exit', kill);
    return { code, sample: usage() };
  });

  async function ended(expected = 0): Promise<Sample> {
    const { code, sample } = await closed;
    if (code === expected) return sample;
    throw new Error(`${command} ${args.join(' ')} exited with ${code}\n${output.stdout}${output.stderr}`);
  }

  return {
    output,
    kill,
    usage,
    ended,
    stop: () => (child.kill(), ended()),
    until: <T>(look: () => Promise<T> | T) =>
      until(() => (child.exitCode === null ? look() : Promise.reject(new Error(output.stderr)))),
  };
}

async function until<T>(look: () => Promise<T> | T): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + 300_000; Date.now() < deadline; await sleep(100)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`Gave up waiting for ${look.toString()}`);
}

/** Undefined once the process has ended. */
function usageOf(pid: number) {
  try {
    const status = readFileSync(`/proc/${pid}/status`, 'latin1');
    const mebibytes = (field: string) => Number(new RegExp(`${field}:\\s+(\\d+)`).exec(status)![1]) / 1024;
    const [user, system] = readFileSync(`/proc/${pid}/stat`, 'latin1').split(') ')[1].split(' ').slice(11);
    const cpuSeconds = (Number(user) + Number(system)) / TICKS_PER_SECOND;
    return { cpuSeconds, peakMiB: mebibytes('VmHWM'), residentMiB: mebibytes('VmRSS') };
  } catch {
    return undefined;
  }
}
