import { render, type VNode } from 'preact';
import { useState } from 'preact/hooks';
import { isLoggedIn, takeKeyFromLink } from './api.js';
import { Lake } from './lake.js';
import { Login } from './login.js';

function Page(): VNode {
  const [session, setSession] = useState<{ isOpen: boolean; reason?: string }>({ isOpen: isLoggedIn() });
  if (session.isOpen) return <Lake onLoggedOut={(reason) => setSession({ isOpen: false, reason })} />;
  return <Login reason={session.reason} onLoggedIn={() => setSession({ isOpen: true })} />;
}

takeKeyFromLink();
// A link that is pasted over the open page loads nothing by itself.
addEventListener('hashchange', () => takeKeyFromLink() && location.reload());
render(<Page />, document.body);
