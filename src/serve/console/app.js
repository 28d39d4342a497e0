// Takes the token, then keeps the main area in step with the address.

/** @import { Route, View } from './route.js' */
import { ApiError, REFUSED } from './api.js';
import { button, fill, h, messageOf, note } from './dom.js';
import { current, href } from './route.js';
import { applyTheme, shell } from './shell.js';
import { load, loadRest, refresh, workIn } from './state.js';
import { settings } from './storage.js';

const POLL_MS = 3000;
/** Checking the engines starts each CLI. That, the projects and the other views wait until the page is drawn. */
const REST_MS = 300;

const root = document.getElementById('app') ?? document.body;
/** @type {View | undefined} */
let view;
let running = new AbortController();
let showing = new AbortController();
let isAsking = false;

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
  showing.abort();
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
  // Each request that was under way is refused, and the later ones must not wipe what is being typed.
  if (isAsking) return;
  isAsking = true;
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

/** A page does not wait for the code of the others. The signal tells a view that it is closed.
 * @type {Record<string, () => Promise<(signal: AbortSignal, id: string) => View>>} */
const VIEWS = {
  session: async () => (await import('./session.js')).sessionView,
  comparison: async () => (await import('./comparison.js')).comparisonView,
  rules: async () => (await import('./rules.js')).rulesView,
  projects: async () => (await import('./projects.js')).projectsView,
  given: async () => (await import('./given.js')).previewView,
  memory: async () => (await import('./memory.js')).memoryView,
  start: async () => (await import('./start.js')).startView,
};

/** @param {Route} route @returns {Promise<(signal: AbortSignal, id: string) => View>} */
async function makerOf({ session, comparison, view }) {
  const page = ['rules', 'projects', 'given', 'memory'].find((name) => name === view) ?? 'start';
  const make = await VIEWS[session ? 'session' : comparison ? 'comparison' : page]?.().catch(() => undefined);
  const advice = 'This page could not be fetched. Check that `kinet serve` is still running, and reload.';
  return make ?? (() => ({ node: h('div', 'page', note(advice, 'bad')) }));
}

async function start() {
  stop();
  isAsking = false;
  if (!settings.get('token')) return askForToken(false);
  void makerOf(current());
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
  const show = async () => {
    const route = current();
    if (route.cwd) workIn(route.cwd);
    if (view?.update?.(route)) return;
    const fromPicker = document.activeElement?.matches('.page-head select');
    document.querySelector('dialog')?.close();
    showing.abort();
    [showing, view] = [new AbortController(), undefined];
    const shown = showing.signal;
    const make = await makerOf(route);
    if (shown.aborted) return;
    view = make(shown, route.session ?? route.comparison ?? '');
    view.update?.(route);
    fill(main, view.node);
    const first = main.querySelector(fromPicker ? '.page-head select' : '[autofocus]');
    (first instanceof HTMLElement ? first : main).focus();
  };
  fill(root, node);
  addEventListener('hashchange', show, { signal });
  const rest = () => Promise.allSettled([loadRest(), ...Object.values(VIEWS).map((fetchCode) => fetchCode())]);
  void Promise.all([refresh(), show()]).then(() => setTimeout(() => signal.aborted || rest(), REST_MS));
  // Other clients start sessions too, and no stream announces those. A hidden tab asks as well, for its title.
  const timer = setInterval(() => refresh(), POLL_MS);
  signal.addEventListener('abort', () => clearInterval(timer));
}

addEventListener(REFUSED, () => askForToken(true));
addEventListener('hashchange', () => takeToken() && start());
applyTheme();
takeToken();
void start();
