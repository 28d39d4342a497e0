// The list of sessions in the sidebar, and the search through their words.

/** @import { SessionStatus } from '../../../schemas/kinet.js' */
import { api } from './api.js';
import { badge, button, h, messageOf, redraw } from './dom.js';
import { ago, baseName, dotted } from './format.js';
import { current, href } from './route.js';
import { PAGE, changes, refresh, state } from './state.js';

const TYPING_MS = 200;

/** @param {SessionStatus} session */
function standing(session) {
  if (session.damaged) return 'damaged';
  if (session.needs_answer) return '';
  return session.in_turn ? 'working' : ago(session.updated);
}

/** @param {SessionStatus} session */
function entry(session) {
  const { id, title, cwd, engine, queued, passage } = session;
  const place = session.comparison ? 'attempt' : session.worktree && 'worktree';
  const mark = session.needs_answer ? badge('needs you', 'warn') : session.in_turn && h('span', 'pulse');
  const facts = dotted(queued.length > 0 && `${queued.length} queued`, baseName(cwd), engine, place, standing(session));
  return h(
    'a',
    { href: href({ session: id }), 'aria-current': current().session === id && 'page' },
    h('span', 'row tight', h('span', 'clip', title || 'Untitled'), mark),
    h('small', 'clip', facts),
    passage && h('small', 'clip passage', passage),
  );
}

/** @param {AbortSignal} signal Ends its listening. */
export function sessionList(signal) {
  const list = h('nav', { class: 'sessions', 'aria-label': 'Sessions' });
  const input = h('input', { type: 'search', placeholder: 'Search', 'aria-label': 'Search sessions' });
  const more = button('Show more', showMore, 'quiet small');
  /** @type {{ sessions: SessionStatus[], limit: number, remark: string } | undefined} */
  let found;
  let timer = 0;
  let searching = new AbortController();

  function draw() {
    const { sessions, limit, remark } = found ?? { ...state, remark: state.sessionsProblem || 'None yet.' };
    // A search is not run again each time that the list is, but what it found may have moved on.
    const latest = new Map(found && state.sessions.map((session) => [session.id, session]));
    const entries = sessions.map((session) => entry({ ...session, ...latest.get(session.id) }));
    const rest = sessions.length >= limit ? [more] : [];
    redraw(list, entries.length ? [...entries, ...rest] : [h('p', 'muted', remark)]);
  }

  /** @param {number} limit */
  async function search(limit) {
    const mine = (searching = new AbortController()).signal;
    const result = await api.sessions({ limit, query: input.value }, mine).then(
      (sessions) => ({ sessions, limit, remark: 'No session has all these words.' }),
      (error) => ({ sessions: [], limit, remark: messageOf(error) }),
    );
    if (mine.aborted) return;
    found = result;
    draw();
  }

  function showMore() {
    if (found) return search(found.limit + 2 * PAGE);
    return refresh(state.limit + 2 * PAGE);
  }

  input.addEventListener('input', () => {
    clearTimeout(timer);
    searching.abort();
    found = input.value.trim() ? { sessions: [], limit: PAGE, remark: 'Searching…' } : undefined;
    if (found) timer = setTimeout(search, TYPING_MS, PAGE);
    draw();
  });
  changes.addEventListener('sessions', draw, { signal });
  addEventListener('hashchange', draw, { signal });
  draw();
  return [h('div', 'row tight list-head', h('h2', 'label', 'Sessions'), input), list];
}
