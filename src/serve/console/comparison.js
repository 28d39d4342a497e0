// The attempts of one comparison, side by side.

/** @import { View } from './route.js' */
import { api } from './api.js';
import { Attempt } from './attempt.js';
import { nonStarters } from './contest.js';
import { badge, button, empty, fill, h, messageOf, note, toast } from './dom.js';
import { changes, state } from './state.js';

// A browser opens six connections to a host. So the logs are polled, and few checks, which each hold one, run at once.
const MAX_CHECKS = 3;
const BUSY_POLL_MS = 400;
const IDLE_POLL_MS = 1500;

/** @param {{ engine: string, why: string }} entrant */
const nonStarter = ({ engine, why }) =>
  h(
    'article',
    { class: 'card stack attempt', 'aria-label': engine },
    h('h2', '', engine),
    h('div', 'row', badge('Failed', 'bad')),
    note(why, 'bad'),
  );

/** @param {AbortSignal} signal @param {string} id @returns {View} */
export function comparisonView(signal, id) {
  /** @type {Map<string, Attempt>} */
  const attempts = new Map();
  const task = h('p', 'muted task');
  const problem = h('div', 'problem');
  const cards = h('div', 'attempts');
  const failures = (nonStarters.get(id) ?? []).map(nonStarter);
  const stopButton = button('Stop all', stop, 'danger');
  stopButton.hidden = true;

  async function stop() {
    const results = await Promise.allSettled([...attempts.values()].map((attempt) => attempt.stop()));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    if (results.some((result) => result.status === 'fulfilled' && !result.value)) {
      toast('Another process runs these attempts. Stop them there, with Ctrl-C.', 'bad');
    }
  }

  async function enlist() {
    const members = await api.sessions({ comparison: id });
    if (members.length && members.length === attempts.size && members.every((it) => attempts.has(it.id))) return;
    const known = new Map(attempts);
    attempts.clear();
    for (const info of members.sort((a, b) => a.engine.localeCompare(b.engine) || a.created - b.created)) {
      attempts.set(info.id, known.get(info.id) ?? new Attempt(info));
    }
    const nodes = [...attempts.values()].map((attempt) => attempt.node);
    fill(cards, nodes.length ? [...nodes, ...failures] : empty('No attempts', 'This comparison has no sessions here.'));
    fill(problem);
  }

  async function poll() {
    const all = [...attempts.values()];
    await Promise.all(all.map((attempt) => attempt.catchUp()));
    if (signal.aborted) return;
    for (const attempt of all) if (all.filter((it) => it.isChecking).length < MAX_CHECKS) attempt.check();
    const prompt = all.find((attempt) => attempt.prompt)?.prompt ?? '';
    if (task.textContent !== prompt) task.textContent = task.title = prompt;
    stopButton.hidden = !all.some((attempt) => attempt.isBusy);
    setTimeout(() => signal.aborted || poll(), stopButton.hidden ? IDLE_POLL_MS : BUSY_POLL_MS);
  }

  const reload = () => enlist().catch((error) => fill(problem, note(messageOf(error), 'bad')));
  /** Finding the attempts reads every session, so it is done again only if the latest ones show a change. */
  const check = () => {
    const listed = state.sessions.filter((session) => session.comparison === id);
    const isWhole = state.sessions.length < state.limit;
    if (listed.some((it) => !attempts.has(it.id)) || (isWhole && listed.length < attempts.size)) void reload();
  };
  void reload().then(() => {
    changes.addEventListener('sessions', check, { signal });
    return poll();
  });
  const head = h('header', 'page-head', h('div', 'heading', h('h1', '', 'Comparison'), task), stopButton);
  return { node: h('div', 'scroller', h('div', 'page wide', head, problem, cards)) };
}
