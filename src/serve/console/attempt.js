// One session's card in a comparison.

/** @import * as Api from '../../../schemas/kinet.js' */
import { api, eventsAfter } from './api.js';
import { approval } from './approval.js';
import { apply, sessionChanges } from './changes.js';
import { dueChecks } from './contest.js';
import { badge, button, fill, fold, h, loaded, messageOf, note, verbatim } from './dom.js';
import { dotted, duration, outcomeWord, spent, tokensOf } from './format.js';
import { markdown } from './markdown.js';
import { href } from './route.js';

const TONES = new Map([
  ['completed', 'good'],
  ['cancelled', 'warn'],
]);

export class Attempt {
  prompt = '';
  isRunning = false;
  #info;
  #lastSeq = 0;
  #cwd = '';
  #startedAt = 0;
  #elapsed = 0;
  #tokens = 0;
  /** @type {number | undefined} */
  #cost;
  /** @type {Api.Outcome | undefined} */
  #outcome;
  /** Whether the check passed, if one has run on the work as it is. @type {boolean | undefined} */
  #passed;
  #isApplied = false;
  #isDiffStale = false;
  /** @type {Map<string, ReturnType<typeof approval>>} */
  #approvals = new Map();
  #model = h('small', 'muted clip');
  #status = h('div', { class: 'row tight standing', role: 'status' });
  #facts = h('p', 'aside');
  #activity = h('p', 'aside clip');
  #problem = h('div', { class: 'problem', role: 'alert' });
  #requests = h('div', 'flow');
  #answer = h('div', 'flow');
  #verdict = h('div', 'flow');
  #changes = h('div', 'flow');
  #apply = button('Apply', () => apply(this.#info.id, this.#info.cwd), 'primary');

  /** @param {Api.SessionInfo} info */
  constructor(info) {
    this.#info = info;
    const link = h('a', { class: 'button quiet', href: href({ session: info.id }) }, 'Open the session');
    this.node = h(
      'article',
      { class: 'card stack attempt', 'aria-label': info.engine },
      h('header', '', h('h2', '', info.engine), this.#model),
      h('div', 'flow', this.#status, this.#facts, this.#activity),
      h('div', 'row', this.#apply, link),
      [this.#problem, this.#requests, this.#verdict, this.#changes, this.#answer],
    );
    this.#draw();
  }

  get isChecking() {
    return dueChecks.get(this.#info.id)?.isSent === true;
  }

  get isBusy() {
    return this.isRunning || dueChecks.get(this.#info.id) !== undefined;
  }

  /** Takes the events that have come since the last call. */
  async catchUp() {
    try {
      for (const event of await eventsAfter(this.#info.id, this.#lastSeq)) this.#take(event);
      fill(this.#problem);
    } catch (error) {
      if (this.#problem.textContent !== messageOf(error)) fill(this.#problem, note(messageOf(error), 'bad'));
    }
    if (this.#isDiffStale && !this.isRunning) {
      this.#isDiffStale = false;
      fill(this.#changes, loaded(() => sessionChanges(this.#info.id)).node);
    }
    this.#draw();
  }

  /** Sends the check, if it is due. It is marked first, so that a reload or another tab does not send it again. */
  check() {
    const { id } = this.#info;
    const due = dueChecks.get(id);
    if (!due || due.isSent || this.#outcome !== 'completed') return;
    dueChecks.set(id, { ...due, isSent: true });
    api.check(id, due.command).catch((error) => {
      // A page that is being left sees a failure too, though its request goes on.
      if (error.status) dueChecks.set(id);
      fill(this.#verdict, note(`The check gave no result. ${messageOf(error)}`, 'bad'));
    });
    this.#draw();
  }

  /** Says whether the server could stop all that ran. */
  async stop() {
    dueChecks.set(this.#info.id);
    if ((await api.cancel(this.#info.id)).cancelled) return true;
    return !(await api.session(this.#info.id)).in_turn;
  }

  /** @param {Api.Event} event */
  #take(event) {
    this.#lastSeq = event.seq ?? this.#lastSeq;
    switch (event.type) {
      case 'turn_started':
        this.prompt ||= event.prompt;
        [this.isRunning, this.#cwd, this.#startedAt, this.#outcome] = [true, event.cwd, event.time, undefined];
        fill(this.#answer);
        return this.#outdate();
      case 'reverted':
        return this.#outdate();
      case 'engine_ready':
        return fill(this.#model, event.model);
      case 'text_delta':
        return fill(this.#activity, 'Writing');
      case 'reasoning_delta':
        return fill(this.#activity, 'Thinking');
      case 'tool_started':
        return fill(this.#activity, dotted(event.name, event.title !== event.name && event.title));
      case 'approval_requested': {
        if (event.settled) return;
        const card = approval(event, this.#cwd, (answer) => api.answer(event.session, event.id, answer));
        this.#approvals.set(event.id, card);
        return this.#requests.append(card.node);
      }
      case 'approval_resolved':
        this.#approvals.get(event.id)?.resolve(event);
        return void this.#approvals.delete(event.id);
      case 'usage':
        this.#tokens += tokensOf(event);
        if (typeof event.cost_usd === 'number') this.#cost = (this.#cost ?? 0) + event.cost_usd;
        return;
      case 'notice':
        return this.#note(event);
      case 'turn_ended':
        return this.#end(event);
    }
  }

  /** The work changes, so what was said of it no longer holds. */
  #outdate() {
    [this.#passed, this.#isApplied, this.#isDiffStale] = [undefined, false, true];
    fill(this.#verdict);
  }

  /** @param {Api.Notice} notice */
  #note({ code, message }) {
    if (code === 'applied') this.#isApplied = true;
    if (code !== 'check_passed' && code !== 'check_failed') return;
    dueChecks.set(this.#info.id);
    this.#passed = code === 'check_passed';
    const [first = '', ...output] = message.trimEnd().split('\n');
    fill(this.#verdict, note(first, this.#passed ? 'good' : 'bad'), output.length > 0 && verbatim(output.join('\n')));
  }

  /** @param {Api.TurnEnded} ended */
  #end({ outcome, error, text, duration_ms: ms = 0 }) {
    [this.isRunning, this.#outcome] = [false, outcome];
    this.#elapsed += ms;
    if (outcome !== 'completed') dueChecks.set(this.#info.id);
    fill(this.#activity);
    fill(
      this.#answer,
      error && outcome !== 'cancelled' && note(error.message, 'bad'),
      text && fold('reasoning', ['Answer'], () => markdown(text)).node,
    );
  }

  #draw() {
    const outcome = this.#outcome;
    const progress = this.#approvals.size ? 'Waiting for you' : this.isRunning ? 'Working' : 'Not started';
    const marks = [
      outcome ? badge(outcomeWord(outcome), TONES.get(outcome) ?? 'bad') : badge(progress, 'accent'),
      outcome && this.isBusy && badge(this.isChecking ? 'Checking' : 'Waiting to check', 'accent'),
      this.#passed !== undefined && (this.#passed ? badge('Check passed', 'good') : badge('Check failed', 'bad')),
      this.#isApplied && badge('Applied', 'accent'),
      this.isBusy && h('span', 'pulse'),
    ];
    // A screen reader would read an unchanged status again.
    const fresh = h('div', '', marks);
    if (fresh.textContent !== this.#status.textContent) fill(this.#status, ...fresh.children);
    const time = this.#elapsed + (this.isRunning ? Math.max(0, Date.now() - this.#startedAt) : 0);
    const facts = dotted(time > 0 && duration(time), spent(this.#tokens, this.#cost));
    if (facts !== this.#facts.textContent) this.#facts.textContent = facts;
    this.#apply.disabled = this.isBusy || !outcome;
  }
}
