// The frame around every view: navigation and the session list.

import { dotted } from './format.js';
import { badge, button, h, icon, iconButton, redraw, toast } from './dom.js';
import { current, href } from './route.js';
import { sessionList } from './session-list.js';
import { changes, state } from './state.js';
import { settings } from './storage.js';

const THEMES = ['', 'light', 'dark'];
const PAGES = [
  { view: 'projects', title: 'Projects', picture: 'folder' },
  { view: 'rules', title: 'Rules', picture: 'read' },
  { view: 'given', title: 'Given', picture: 'layers' },
  { view: 'memory', title: 'Memory', picture: 'memory' },
];

export function applyTheme() {
  document.documentElement.style.colorScheme = settings.get('theme');
}

function nextTheme() {
  const theme = THEMES[(THEMES.indexOf(settings.get('theme')) + 1) % THEMES.length] ?? '';
  settings.set('theme', theme);
  applyTheme();
  toast(`Theme: ${theme || 'as the system'}`);
}

/** @param {AbortSignal} signal Ends its listening. */
export function shell(signal) {
  const main = h('main', { tabindex: -1 });
  const pages = h('nav', { class: 'pages', 'aria-label': 'Pages' });
  const brand = () => h('span', 'brand', h('img', { src: 'icon.svg', alt: true, width: 22 }), 'kinet');
  const menu = iconButton('menu', 'Menu', () => openMenu(menu.ariaExpanded !== 'true'));
  const sidebar = h(
    'aside',
    'sidebar',
    brand(),
    h('a', { class: 'button', href: '#' }, icon('plus'), 'New session'),
    pages,
    sessionList(signal),
    h(
      'footer',
      'row spread',
      h('small', 'muted', dotted(state.server.version, `up to ${state.server.access}`)),
      iconButton('theme', 'Change the theme', nextTheme),
    ),
  );
  const skip = button('Skip to the content', () => main.focus(), 'skip');
  /** On a narrow screen the list is out of sight. */
  const waiting = h('a', 'badge warn', 'A session needs you');
  const node = h('div', 'shell', skip, h('header', 'topbar', menu, brand(), waiting), sidebar, main);

  /** On a narrow screen the sidebar opens over the main area. @param {boolean} open */
  function openMenu(open) {
    menu.ariaExpanded = String(open);
    node.classList.toggle('menu-open', open);
  }

  function draw() {
    const { view: open, session, comparison } = current();
    const links = PAGES.map(({ view, title, picture }) => {
      const count = view === 'memory' && state.proposals > 0 && badge(`${state.proposals} to review`, 'accent');
      return h('a', { href: href({ view }), 'aria-current': view === open && 'page' }, icon(picture), title, count);
    });
    redraw(pages, links);
    const asking = state.sessions.filter((it) => it.needs_answer);
    const other = asking.find(({ id }) => id !== session);
    [waiting.hidden, waiting.href] = [!other, href({ session: other?.id })];
    const title = comparison ? 'Comparison' : state.sessions.find(({ id }) => id === session)?.title;
    const name = title ?? PAGES.find(({ view }) => view === open)?.title;
    document.title = dotted(asking.length > 0 && 'Needs you', name, 'kinet');
  }

  waiting.addEventListener('click', () => openMenu(false));
  main.addEventListener('focusin', () => openMenu(false));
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
