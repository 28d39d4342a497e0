// One session: its heading, its transcript, its changes, and what its turns were given.

/** @import { Event } from '../../../schemas/kinet.js' */
/** @import { View } from './route.js' */
import { ApiError, api, follow, newId } from './api.js';
import { apply, sessionChanges } from './changes.js';
import { composer } from './composer.js';
import { dueChecks } from './contest.js';
import { badge, button, confirmed, fill, h, loaded, messageOf, note } from './dom.js';
import { allowance, baseName, dotted, spent } from './format.js';
import { turnsGiven } from './given.js';
import { tabs } from './page.js';
import { current, go, href } from './route.js';
import { refresh, state, workIn } from './state.js';
import { Transcript } from './transcript.js';

/** Keeps the end of `content` in view as it grows, until the reader scrolls up.
 * @param {HTMLElement} content @param {AbortSignal} signal */
function tail(content, signal) {
  const node = h('div', 'scroller', content);
  let following = true;
  let top = 0;
  const toEnd = () => {
    following = true;
    node.scrollTop = node.scrollHeight;
    top = node.scrollTop;
  };
  const jump = button('Jump to the end', toEnd, 'small jump');
  jump.hidden = true;
  const measure = () => {
    const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 24;
    following = atEnd || (following && node.scrollTop >= top);
    top = node.scrollTop;
    jump.hidden = following;
  };
  node.addEventListener('scroll', measure);
  // What the reader unfolds should stay where it is.
  node.addEventListener('click', ({ target }) => {
    if (target instanceof Element && target.closest('details:not([open]) > summary')) following = false;
  });
  const observer = new ResizeObserver(() => (following ? toEnd() : measure()));
  for (const box of [content, node]) observer.observe(box);
  signal.addEventListener('abort', () => observer.disconnect());
  return { node, jump, toEnd };
}

/** @param {string} id @returns {View} */
export function sessionView(id) {
  const open = new AbortController();
  const transcript = new Transcript();
  const title = h('h1', 'clip', 'Session');
  const place = h('span');
  const usage = h('span');
  const queued = h('div', 'flow');
  const activity = h('div', { class: 'aside row tight activity', role: 'status' });
  const problem = h('div', { role: 'alert' });
  const log = tail(h('div', 'column', transcript.node, activity, queued), open.signal);
  const given = h('div', 'scroller');
  const changed = h('div', 'scroller');
  const marks = h('span', 'row tight marks');
  /** The project's folder. A worktree is outside the server's roots. */
  let cwd = state.cwd;
  const applyButton = button('Apply', () => apply(id, cwd), 'primary');
  applyButton.hidden = true;
  const switcher = tabs('Session', [
    ['Transcript', href({ session: id })],
    ['Changes', href({ session: id, tab: 'changes' })],
    ['Given', href({ session: id, tab: 'given' })],
  ]);
  /** Prompts that were sent and whose turns have not begun, by request id. @type {Map<string, HTMLElement>} */
  const waiting = new Map();
  let frame = 0;
  let lull = 0;

  /** Shows a message that the engine has yet to take. @param {string} label @param {string} text */
  function pending(label, text) {
    const node = h('div', 'prompt queued', h('div', 'label', label), text);
    queued.append(node);
    log.toEnd();
    return node;
  }

  const box = composer({
    draft: id,
    signal: open.signal,
    steer(text) {
      const node = pending('Joins after this step', text);
      return api.steer(id, text).finally(() => node.remove());
    },
    stop: () => api.cancel(id),
    async send(prompt) {
      const request = newId();
      const last = transcript.turns.at(-1);
      // To name the stand-in would keep the session on it for good.
      const isStandIn = last?.isOnFallback && prompt.engine === last.engine && !prompt.model;
      const node = pending(transcript.running ? 'Queued' : 'Starting', prompt.text);
      waiting.set(request, node);
      await api
        .turn(id, { ...prompt, engine: isStandIn ? undefined : prompt.engine, request_id: request })
        .catch((error) => {
          node.remove();
          waiting.delete(request);
          throw error;
        });
    },
  });
  const dock = h('div', 'dock', log.jump, problem, box.node);

  async function fork() {
    go({ session: (await api.createSession({ fork: id })).id });
    await refresh();
  }

  async function remove() {
    if (!(await confirmed('Delete this session?', 'Its transcript goes for good. Files stay as they are.', 'Delete')))
      return;
    try {
      await api.deleteSession(id);
    } catch (error) {
      if (!(error instanceof ApiError && error.kind === 'conflict')) throw error;
      if (!(await confirmed('Discard the work that is not applied?', error.message, 'Discard and delete'))) return;
      await api.deleteSession(id, true);
    }
    dueChecks.set(id);
    go({});
    await refresh();
  }

  async function describe() {
    const info = await api.session(id);
    if (open.signal.aborted) return;
    title.textContent = title.title = info.title || 'Untitled';
    place.textContent = dotted(baseName(info.cwd), info.access);
    place.title = info.cwd;
    workIn(info.cwd);
    if (cwd !== info.cwd) {
      cwd = info.cwd;
      drawGiven();
    }
    applyButton.hidden = !info.worktree;
    const comparison = info.comparison && h('a', { href: href({ comparison: info.comparison }) }, 'Comparison');
    if (!marks.hasChildNodes()) fill(marks, info.worktree && badge('Worktree', 'accent'), comparison);
    marks.title = info.worktree ?? '';
    if (!transcript.turns.length) box.follow(info.engine, '', 0);
  }

  function drawGiven() {
    if (!given.hidden) fill(given, turnsGiven(id, cwd, transcript.turns, Number(current().turn)));
  }

  function drawChanges() {
    if (!changed.hidden) fill(changed, h('div', 'page', loaded(() => sessionChanges(id)).node));
  }

  function drawActivity() {
    const request = [...transcript.approvals.values()].find(({ node }) => !node.hidden);
    const text = request ? 'Waiting for you' : transcript.running ? 'Working' : '';
    if (activity.textContent === text) return;
    fill(activity, text && h('span', 'pulse'), text);
    // The card takes the focus, not its button, so that a stray key approves nothing.
    const active = document.activeElement;
    const isIdle = active === document.body || (active instanceof HTMLTextAreaElement && !active.value);
    if (isIdle) request?.node.focus({ preventScroll: true });
  }

  function draw() {
    frame = 0;
    transcript.draw();
    drawActivity();
    const { fullness, quota, running, turns } = transcript;
    const context = fullness !== undefined && `context ${Math.ceil(100 * fullness)}% full`;
    usage.textContent = dotted(spent(transcript.tokens, transcript.cost), context, quota && allowance(quota));
    const last = turns.at(-1);
    box.setRunning(running ? last?.engine : undefined);
    applyButton.disabled = running;
    if (last && !waiting.size) box.follow(last.engine, last.model, last.number);
  }

  /** What takes requests waits for a lull, since a replay brings many turns at once. */
  function catchUp() {
    drawGiven();
    drawChanges();
    void refresh();
    // The stream reports a failure to reach the session.
    describe().catch(() => {});
  }

  /** @param {Event} event */
  function take(event) {
    transcript.take(event);
    if (event.type === 'turn_started') {
      waiting.get(event.request_id ?? '')?.remove();
      waiting.delete(event.request_id ?? '');
    }
    if (['turn_started', 'context_injected', 'engine_switched', 'turn_ended', 'reverted'].includes(event.type)) {
      clearTimeout(lull);
      lull = setTimeout(catchUp, 80);
    }
    frame ||= requestAnimationFrame(draw);
  }

  const unfollow = follow(id, take, (text) => fill(problem, text && note(text, 'warn')));
  describe().catch((error) => fill(problem, note(messageOf(error), 'bad')));
  const heading = h('div', 'heading', h('div', 'row tight', title, marks), h('small', 'muted facts', place, usage));
  const actions = h(
    'div',
    'row tight',
    switcher.node,
    applyButton,
    button('Fork', fork, 'quiet'),
    button('Delete', remove, 'quiet'),
  );
  return {
    node: h('div', 'session', h('header', 'session-head', heading, actions), log.node, changed, given, dock),
    update(route) {
      if (route.session !== id) return false;
      given.hidden = route.tab !== 'given';
      changed.hidden = route.tab !== 'changes';
      log.node.hidden = dock.hidden = !given.hidden || !changed.hidden;
      switcher.mark([log.node, changed, given].findIndex((pane) => !pane.hidden));
      drawChanges();
      const fromPicker = given.contains(document.activeElement);
      drawGiven();
      if (fromPicker) given.querySelector('select')?.focus();
      return true;
    },
    close() {
      unfollow();
      open.abort();
      cancelAnimationFrame(frame);
      clearTimeout(lull);
    },
  };
}
