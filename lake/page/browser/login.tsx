import type { VNode } from 'preact';
import { logIn } from './api.js';
import { useTask } from './hooks.js';
import { Brand, Card, Failure, submitting } from './parts.js';

export function Login({ reason, onLoggedIn }: { reason?: string; onLoggedIn: () => void }): VNode {
  const attempt = useTask<void>();
  const tryKeys = (keys: Promise<string[]> | string[]): void =>
    attempt.start(async () => {
      const [id = '', secret = ''] = await keys;
      await logIn(id.trim(), secret.trim());
      onLoggedIn();
    });

  function choose(input: HTMLInputElement): void {
    if (input.files?.[0]) tryKeys(keysIn(input.files[0]));
    // Or choosing the same file again would do nothing.
    input.value = '';
  }

  return (
    <main class="login">
      <Brand />
      <Card title="Log in">
        <p>
          The keys are in the lake's .ionapi file. <code>sluice lake --write-ionapi FILE</code> writes it, and the demo
          prints its path.
        </p>
        <form onSubmit={submitting(tryKeys)}>
          <label>
            Access key (saak)
            <input name="saak" required autofocus autocomplete="username" autocapitalize="off" spellcheck={false} />
          </label>
          <label>
            Secret key (sask)
            <input name="sask" required type="password" autocomplete="current-password" />
          </label>
          <button class="primary">Log in</button>
          <Failure text={attempt.isRunning ? undefined : (attempt.failure ?? reason)} />
        </form>
        <label>
          Or choose the .ionapi file
          <input type="file" onChange={({ currentTarget }) => choose(currentTarget)} />
        </label>
      </Card>
    </main>
  );
}

async function keysIn(file: File): Promise<string[]> {
  const { saak, sask } = await file
    .text()
    .then((text) => (JSON.parse(text) ?? {}) as Record<string, unknown>)
    .catch((): Record<string, unknown> => ({}));
  if (typeof saak === 'string' && typeof sask === 'string') return [saak, sask];
  throw new Error(`${file.name} is not an .ionapi file: it has no saak and sask.`);
}
