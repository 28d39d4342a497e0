// One session: its heading, its transcript, its changes, and what its turns were given.

/** @import { Event } from '../../../schemas/kinet.js' */
/** @import { View } from './route.js' */
import { ApiError, api, newId } from './api.js';
import { apply, sessionChanges } from './changes.js';
import { composer } from './composer.js';
import { dueChecks } from './contest.js';
import { badge, button, confirmed, fill, h, loaded, messageOf, note, redraw, toast } from './dom.js';
import { allowance, baseName, dotted, moment, spent } from './format.js';
import { turnsGiven } from './given.js';
import { History } from './history.js';
import { meter, tabs } from './page.js';
import { Queue } from './queue.js';
import { current, go, href } from './route.js';
import { changes, refresh, state, workIn } from './state.js';
import { tail } from './tail.js';

/** The events after which the session's heading, its other tabs and the list may be out of date. */
const MILESTONES = ['turn_started', 'context_injected', 'engine_switched', 'turn_ended', 'reverted'];

/** The cost, and how full the context and the allowance are. @param {History} history */
function gauges({ used: { tokens, cost, quota }, live: { fullness } }) {
  /** @param {string} label @param {number | null | undefined} share @param {string} text @param {string} [title] */
  const gauge = (label, share, text, title) =>
    h('span', { class: 'row tight', title }, typeof share === 'number' && meter(label, Math.round(100 * share), 100), text);
  const [sum, left] = [spent(tokens, cost), quota && allowance(quota)];
  const reset = quota?.resets_at ? `It resets on ${moment(quota.resets_at)}.` : '';
  return [
    ...(sum ? [h('span', 'spent', sum)] : []),
    ...(fullness ? [gauge('Context', fullness, `context ${Math.ceil(100 * fullness)}% full`)] : []),
    ...(left ? [gauge('Allowance', quota?.used, left, reset)] : []),
  ];
}

/** @param {AbortSignal} signal @param {string} id @returns {View} */
export function sessionView(signal, id) {
  const history = new History(id);
  const transcript = history.live;
  const title = h('h1', 'clip', 'Session');
  const place = h('small', 'muted');
  const usage = h('small', 'row muted gauges');
  const queue = new Queue(id, ({ text, attachments }) => {
    box.giveBack(text);
    if (attachments.length) toast('Its text is back in the message. Attach its images again to send them.');
    void refresh();
  });
  const activity = h('div', { class: 'aside row tight activity', role: 'status' });
  const problem = h('div', { role: 'alert' });
  const log = tail(h('div', 'column', history.node, activity, queue.node), signal);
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
  let frame = 0;
  let lull = 0;
  let asked = 0;

  const box = composer({
    draft: id,
    signal,
    steer(text) {
      const request = newId();
      queue.add(request, 'Joins after this step', text);
      log.toEnd();
      return api.steer(id, text).finally(() => queue.drop(request));
    },
    stop: () => api.cancel(id),
    async send(prompt) {
      const request = newId();
      const last = transcript.turns.at(-1);
      // To name the stand-in would keep the session on it for good.
      const isStandIn = last?.isOnFallback && prompt.engine === last.engine && !prompt.model;
      queue.add(request, transcript.running ? 'Queued' : 'Starting', prompt.text);
      log.toEnd();
      await api
        .turn(id, { ...prompt, engine: isStandIn ? undefined : prompt.engine, request_id: request })
        .catch((error) => {
          queue.drop(request);
          throw error;
        });
      if (transcript.running) void refresh();
    },
  });
  const dock = h('div', 'dock', log.jump, problem, box.node, usage);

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
      // The server's advice is for a terminal.
      const advice = 'To keep it, cancel and press Apply first.';
      const text = `${error.message.replace(/ Keep it with `.*$/, '')} ${advice}`;
      if (!(await confirmed('Discard the work that is not applied?', text, 'Discard and delete'))) return;
      await api.deleteSession(id, true);
    }
    dueChecks.set(id);
    go({});
    await refresh();
  }

  async function describe() {
    const info = await api.session(id);
    if (signal.aborted) return;
    title.textContent = title.title = info.title || 'Untitled';
    place.textContent = dotted(baseName(info.cwd), info.access);
    place.title = info.cwd;
    queue.show(info.queued);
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
    if (given.hidden) return;
    const [{ turns }, chosen] = [history, Number(current().turn)];
    fill(given, turnsGiven(id, cwd, turns, chosen));
    if (!history.hasEarlier || !(chosen < (turns[0]?.number ?? 0))) return;
    history.showEarlier().then(drawGiven, (error) => toast(messageOf(error), 'bad'));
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
    history.draw();
    drawActivity();
    redraw(usage, gauges(history));
    const { running, turns } = transcript;
    const last = turns.at(-1);
    box.setRunning(running ? last?.engine : undefined);
    applyButton.disabled = running;
    if (last && queue.isEmpty) box.follow(last.engine, last.model, last.number);
  }

  /** What takes requests waits for a lull, since a replay brings many turns at once. */
  function catchUp() {
    drawGiven();
    drawChanges();
    void refresh();
    // The stream reports a failure to reach the session.
    describe().catch(() => {});
  }

  /** @param {Event} [event] */
  function take(event) {
    if (event?.type === 'turn_started') queue.drop(event.request_id ?? '');
    if (event && MILESTONES.includes(event.type)) {
      clearTimeout(lull);
      lull = setTimeout(catchUp, 80);
    }
    if (event?.type === 'approval_resolved' || (event?.type === 'approval_requested' && !event.settled)) {
      clearTimeout(asked);
      asked = setTimeout(() => refresh(), 80);
    }
    frame ||= requestAnimationFrame(draw);
  }

  void history.open(signal, take, (text) => fill(problem, text && note(text, 'warn')));
  // No event tells of a prompt that another page has queued or withdrawn.
  const showQueue = () => {
    const listed = state.sessions.find((session) => session.id === id);
    if (listed) queue.show(listed.queued);
  };
  changes.addEventListener('sessions', showQueue, { signal });
  signal.addEventListener('abort', () => {
    cancelAnimationFrame(frame);
    clearTimeout(lull);
  });
  describe().catch((error) => fill(problem, note(messageOf(error), 'bad')));
  const heading = h('div', 'heading', h('div', 'row tight', title, marks), place);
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
  };
}
