import { createHash } from 'node:crypto';
import { Html } from './html.js';

const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f4f6f8; --card: #fff; --ink: #16232e; --faint: #5d6d7b; --line: #e1e7ec; --water: #0b7285; --alarm: #b42318;
  --mono: 13px/1.5 ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f171e; --card: #17222c; --ink: #e3eaf0; --faint: #93a3b1; --line: #283642; --water: #4cc3d9; --alarm: #ff8f85;
  }
}
* { box-sizing: border-box }
body {
  max-width: 1080px; margin: 0 auto; padding: 24px; background: var(--page); color: var(--ink);
  font: 14px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums;
}
header, .title { display: flex; flex-wrap: wrap; gap: 0 16px; align-items: baseline; justify-content: space-between }
h1 { margin: 0; font-size: 22px }
h1 span, a { color: var(--water) }
h2 { margin: 0 0 8px; font-size: 15px }
p { margin: 0; color: var(--faint) }
section { margin-top: 16px; padding: 16px 20px; background: var(--card); border: 1px solid var(--line); border-radius: 10px }
svg { display: block; width: 100% }
svg rect { fill: var(--water) }
svg line { stroke: var(--line) }
svg text { fill: var(--faint); font-size: 11px }
.scroll { overflow: auto }
table { width: 100%; border-collapse: collapse }
th { color: var(--faint); font-size: 12px; font-weight: 600; text-align: left; white-space: nowrap }
th, td { padding: 6px 20px 6px 0; vertical-align: top }
td { border-top: 1px solid var(--line); white-space: nowrap }
.number { text-align: right }
a { font-weight: 600; text-decoration: none }
summary { color: var(--faint); cursor: pointer }
dl { display: grid; grid-template-columns: auto 1fr; gap: 0 16px; margin: 4px 0; font: var(--mono) }
dd { margin: 0; color: var(--faint) }
dd b { color: var(--water); font-weight: 400 }
form { display: flex; gap: 12px; align-items: end; margin-bottom: 8px }
textarea {
  flex: 1; min-width: 0; padding: 10px 12px; border: 1px solid var(--line); border-radius: 6px;
  background: var(--page); color: inherit; font: var(--mono); resize: vertical; field-sizing: content; min-height: 80px;
}
button {
  padding: 8px 24px; border: 0; border-radius: 6px; background: var(--water); color: var(--card);
  font: inherit; font-weight: 600; cursor: pointer;
}
#result td { font: var(--mono); white-space: pre }
#result .null { color: var(--faint); font-style: italic }
[role=alert] { color: var(--alarm); font: var(--mono); white-space: pre-wrap }`;

/** The page works without it: it only keeps the figures fresh and adds a shortcut. */
const SCRIPT = `
const form = document.querySelector('form');
form.addEventListener('keydown', (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && form.submit());

const overview = new URL(location.href);
overview.searchParams.delete('sql');
overview.username = overview.password = '';
const shown = new Map();
setInterval(async () => {
  const response = !document.hidden && (await fetch(overview).catch(() => undefined));
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  for (const fresh of page.querySelectorAll('[data-live]')) {
    if (shown.get(fresh.id) === fresh.innerHTML) continue;
    shown.set(fresh.id, fresh.innerHTML);
    for (const details of fresh.querySelectorAll('details')) details.open = document.getElementById(details.id)?.open;
    document.getElementById(fresh.id).replaceWith(fresh);
  }
}, 3000);`;

export const style = new Html(`<style>${STYLE}</style>`);
export const script = new Html(`<script type="module">${SCRIPT}</script>`);

const hashOf = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;

export const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  `style-src ${hashOf(STYLE)}`,
  `script-src ${hashOf(SCRIPT)}`,
  "connect-src 'self'",
  "form-action 'self'",
  "frame-ancestors 'none'",
  "base-uri 'none'",
].join('; ');
