// The frame around every view: navigation and the session list.

import { baseName, ago, dotted } from './format.js';
import { badge, button, fill, h, icon, iconButton, toast } from './dom.js';
import { current, href } from './route.js';
import { changes, state } from './state.js';
import { settings } from './storage.js';

const THEMES = ['', 'light', 'dark'];
const PAGES = [
  { view: 'projects', title: 'Projects', picture: 'folder' },
  { view: 'rules', title: 'Rules', picture: 'read' },
  { view: 'given', title: 'Given', picture: 'layers' },
  { view: 'memory', title: 'Memory', picture: 'memory' },
];
const LISTED = 100;

export function applyTheme() {
  document.documentElement.style.colorScheme = settings.get('theme');
}

function nextTheme() {
  const theme = THEMES[(THEMES.indexOf(settings.get('theme')) + 1) % THEMES.length] ?? '';
  settings.set('theme', theme);
  applyTheme();
  toast(`Theme: ${theme || 'as the system'}`);
}

/** @param {HTMLElement} parent @param {Node[]} nodes Replace its children, unless they are the same. */
function redraw(parent, nodes) {
  if (
    nodes.length === parent.childNodes.length &&
    nodes.every((node, i) => node.isEqualNode(parent.childNodes.item(i)))
  ) {
    return;
  }
  const focused = parent.querySelector(':focus')?.getAttribute('href');
  fill(parent, nodes);
  [...parent.querySelectorAll('a')].find((link) => link.getAttribute('href') === focused)?.focus();
}

/** @param {(typeof state.sessions)[number]} session */
function standing(session) {
  if (session.damaged) return 'damaged';
  return session.in_turn ? 'working' : ago(session.updated);
}

/** @param {(typeof state.sessions)[number]} session */
const placeOf = (session) => (session.comparison ? 'attempt' : session.worktree && 'worktree');

/** @param {string} words */
function sessionLinks(words) {
  const found = state.sessions.filter((session) => `${session.title} ${session.cwd}`.toLowerCase().includes(words));
  const links = found
    .slice(0, LISTED)
    .map((session) =>
      h(
        'a',
        { href: href({ session: session.id }), 'aria-current': current().session === session.id && 'page' },
        h('span', 'row tight', h('span', 'clip', session.title || 'Untitled'), session.in_turn && h('span', 'pulse')),
        h('small', 'clip', dotted(baseName(session.cwd), session.engine, placeOf(session), standing(session))),
      ),
    );
  if (found.length > LISTED) return [...links, h('p', 'muted', 'Filter to find older ones.')];
  return links.length ? links : [h('p', 'muted', words ? 'None match.' : 'None yet.')];
}

/** @param {AbortSignal} signal Ends its listening. */
export function shell(signal) {
  const main = h('main', { tabindex: -1 });
  const pages = h('nav', { class: 'pages', 'aria-label': 'Pages' });
  const sessions = h('nav', { class: 'sessions', 'aria-label': 'Sessions' });
  const filter = h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter sessions' });
  const brand = () => h('span', 'brand', h('img', { src: 'icon.svg', alt: true, width: 22 }), 'kinet');
  const menu = iconButton('menu', 'Menu', () => openMenu(menu.ariaExpanded !== 'true'));
  const sidebar = h(
    'aside',
    'sidebar',
    brand(),
    h('a', { class: 'button', href: '#' }, icon('plus'), 'New session'),
    pages,
    h('div', 'row tight list-head', h('h2', 'label', 'Sessions'), filter),
    sessions,
    h(
      'footer',
      'row spread',
      h('small', 'muted', dotted(state.server.version, `up to ${state.server.access}`)),
      iconButton('theme', 'Change the theme', nextTheme),
    ),
  );
  const skip = button('Skip to the content', () => main.focus(), 'skip');
  const node = h('div', 'shell', skip, h('header', 'topbar', menu, brand()), sidebar, main);

  /** On a narrow screen the sidebar takes the main area's place. @param {boolean} open */
  function openMenu(open) {
    menu.ariaExpanded = String(open);
    node.classList.toggle('menu-open', open);
  }

  function draw() {
    const { view: open, session, comparison } = current();
    const links = PAGES.map(({ view, title, picture }) => {
      const waiting = view === 'memory' && state.proposals > 0 && badge(`${state.proposals} to review`, 'accent');
      return h('a', { href: href({ view }), 'aria-current': view === open && 'page' }, icon(picture), title, waiting);
    });
    redraw(pages, links);
    redraw(sessions, sessionLinks(filter.value.toLowerCase()));
    const title = comparison ? 'Comparison' : state.sessions.find(({ id }) => id === session)?.title;
    document.title = dotted(title ?? PAGES.find(({ view }) => view === open)?.title, 'kinet');
  }

  filter.addEventListener('input', draw);
  sidebar.addEventListener(
    'click',
    ({ target }) => target instanceof Element && target.closest('a') && openMenu(false),
  );
  node.addEventListener('keydown', (event) => {
    if (event.key !== 'Escape' || menu.ariaExpanded !== 'true') return;
    openMenu(false);
    menu.focus();
  });
  changes.addEventListener('sessions', draw, { signal });
  addEventListener('hashchange', draw, { signal });
  openMenu(false);
  draw();
  return { node, main };
}
