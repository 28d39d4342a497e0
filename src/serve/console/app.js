// Takes the token, then keeps the main area in step with the address.

/** @import { Route, View } from './route.js' */
import { ApiError, REFUSED } from './api.js';
import { comparisonView } from './comparison.js';
import { button, fill, h, messageOf, note } from './dom.js';
import { previewView } from './given.js';
import { memoryView } from './memory.js';
import { projectsView } from './projects.js';
import { current, href } from './route.js';
import { rulesView } from './rules.js';
import { sessionView } from './session.js';
import { applyTheme, shell } from './shell.js';
import { startView } from './start.js';
import { load, refresh, workIn } from './state.js';
import { settings } from './storage.js';

const root = document.getElementById('app') ?? document.body;
/** @type {View | undefined} */
let view;
let running = new AbortController();

/** Moves a token out of the address, where history and screenshots would keep it. */
function takeToken() {
  const { token, ...route } = /** @type {Route & { token?: string }} */ (current());
  if (!token) return false;
  settings.set('token', token);
  history.replaceState(null, '', href(route));
  return true;
}

function stop() {
  running.abort();
  view?.close?.();
  view = undefined;
}

/** @param {...Node} content */
function gate(...content) {
  stop();
  document.querySelector('dialog')?.close();
  fill(root, h('main', 'gate', h('div', 'card stack', h('img', { src: 'icon.svg', alt: true, width: 36 }), content)));
}

/** @param {boolean} refused */
function askForToken(refused) {
  const input = h('input', {
    type: 'password',
    autocomplete: 'off',
    'aria-label': 'Token',
    placeholder: 'Token',
    required: true,
  });
  const form = h('form', 'row', input, h('button', 'button primary', 'Connect'));
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    settings.set('token', encodeURIComponent(input.value.trim().replace(/^.*token=/, '')));
    void start();
  });
  gate(
    h('h1', '', 'Connect to kinet'),
    h('p', 'muted', 'Open the address that ', h('code', '', 'kinet serve'), ' printed, or paste it or its token here.'),
    form,
    ...(refused ? [note('The last token was refused. It may be from an earlier start of the server.', 'warn')] : []),
  );
  input.focus();
}

/** @param {Route} route @returns {View} */
function viewOf(route) {
  if (route.session) return sessionView(route.session);
  if (route.comparison) return comparisonView(route.comparison);
  if (route.view === 'rules') return rulesView();
  if (route.view === 'projects') return projectsView();
  if (route.view === 'given') return previewView();
  if (route.view === 'memory') return memoryView();
  return startView();
}

async function start() {
  stop();
  if (!settings.get('token')) return askForToken(false);
  try {
    await load();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return;
    return gate(h('h1', '', 'Cannot reach kinet'), note(messageOf(error), 'bad'), button('Try again', start));
  }
  stop();
  running = new AbortController();
  const { signal } = running;
  const { node, main } = shell(signal);
  const show = () => {
    const route = current();
    if (route.cwd) workIn(route.cwd);
    if (view?.update?.(route)) return;
    const fromPicker = document.activeElement?.matches('.page-head select');
    document.querySelector('dialog')?.close();
    view?.close?.();
    view = viewOf(route);
    view.update?.(route);
    fill(main, view.node);
    const first = main.querySelector(fromPicker ? '.page-head select' : '[autofocus]');
    (first instanceof HTMLElement ? first : main).focus();
  };
  fill(root, node);
  addEventListener('hashchange', show, { signal });
  show();
  void refresh();
  // Other clients start sessions too, and no stream announces those.
  const timer = setInterval(() => document.hidden || refresh(), 5000);
  signal.addEventListener('abort', () => clearInterval(timer));
}

addEventListener(REFUSED, () => askForToken(true));
addEventListener('hashchange', () => takeToken() && start());
applyTheme();
takeToken();
void start();
