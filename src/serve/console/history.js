// Loads a session from its end: the last turns first, then what follows live, and earlier turns when they are asked for.

/** @import { Event, Quota } from '../../../schemas/kinet.js' */
import { ApiError, api, follow } from './api.js';
import { button, h, messageOf } from './dom.js';
import { tokensOf } from './format.js';
import { Transcript } from './transcript.js';
import { Timeline } from './undo.js';

/** Few, so that the last turn shows at once. */
const FIRST_TURNS = 5;
const EARLIER_TURNS = 20;

export class History {
  #timeline = new Timeline();
  /** The last turns, which go on growing. */
  live = new Transcript(this.#timeline);
  /** The oldest first. */
  #pages = [this.live];
  #log = h('div', { class: 'transcript', role: 'log', 'aria-label': 'Transcript', 'aria-live': 'off' }, this.live.node);
  #more = button('Show earlier turns', () => this.showEarlier(), 'small earlier');
  node = h('div', 'flow', this.#more, this.#log);
  /** What the turns before the first page used. Unknown until they are counted.
   * @type {{ tokens: number, cost?: number, quota?: Quota } | undefined} */
  #before;
  #firstSeq = 0;
  /** @type {Promise<void> | undefined} */
  #loading;
  #id;

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
    this.#more.hidden = true;
  }

  get hasEarlier() {
    return !this.#more.hidden;
  }

  get turns() {
    return this.#pages.flatMap((page) => page.turns);
  }

  /** What the whole session has used. A part of it is not shown as if it were all. */
  get used() {
    const [before, { tokens, cost, quota }] = [this.#before, this.live];
    if (!before) return { tokens: 0, quota };
    const sum = cost === undefined ? before.cost : cost + (before.cost ?? 0);
    return { tokens: tokens + before.tokens, cost: sum, quota: quota ?? before.quota };
  }

  draw() {
    this.live.draw();
    this.#log.classList.toggle('running', this.live.running);
  }

  /**
   * @param {AbortSignal} signal
   * @param {(event?: Event) => void} changed Hears of each event, and of the totals.
   * @param {(problem: string) => void} report
   */
  async open(signal, changed, report) {
    const page = await api.history(this.#id, FIRST_TURNS).catch((error) => {
      report(messageOf(error));
      const isFinal = error instanceof ApiError && error.status >= 400 && error.status < 500;
      if (!isFinal) setTimeout(() => signal.aborted || this.open(signal, changed, report), 1000);
    });
    if (!page || signal.aborted) return;
    /** @param {Event} event */
    const take = (event) => {
      const engine = this.live.turns.at(-1)?.engine;
      this.live.take(event);
      if (this.#before && engine !== this.live.turns.at(-1)?.engine) this.#before.quota = undefined;
      changed(event);
    };
    page.events.forEach(take);
    const last = page.events.at(-1)?.seq ?? 0;
    [this.#firstSeq, this.#more.hidden] = [page.events[0]?.seq ?? 0, !page.has_earlier];
    signal.addEventListener('abort', follow(this.#id, last, take, report));
    if (page.has_earlier) await this.#count(last).catch((error) => report(messageOf(error)));
    else this.#before = { tokens: 0 };
    changed();
  }

  /** @param {number} until The last `seq` of the first page. */
  async #count(until) {
    const { tokens, cost = 0 } = this.live;
    const { usage, quota } = await api.totals(this.#id, until);
    const earlierCost = typeof usage.cost_usd === 'number' ? usage.cost_usd - cost : undefined;
    this.#before = { tokens: tokensOf(usage) - tokens, cost: earlierCost, quota: quota ?? undefined };
  }

  showEarlier() {
    return (this.#loading ??= this.#loadEarlier().finally(() => (this.#loading = undefined)));
  }

  async #loadEarlier() {
    const { events, has_earlier: hasEarlier } = await api.history(this.#id, EARLIER_TURNS, this.#firstSeq);
    const page = new Transcript(this.#timeline);
    for (const event of events) page.take(event);
    page.draw();
    // What the reader was looking at stays where it is.
    const anchor = this.#log.querySelector('section');
    const top = anchor?.getBoundingClientRect().top ?? 0;
    const hadFocus = document.activeElement === this.#more;
    this.#pages.unshift(page);
    this.#log.prepend(page.node);
    [this.#firstSeq, this.#more.hidden] = [events[0]?.seq ?? 0, !hasEarlier];
    this.node.closest('.scroller')?.scrollBy(0, (anchor?.getBoundingClientRect().top ?? 0) - top);
    if (hadFocus && !hasEarlier) page.node.focus({ preventScroll: true });
  }
}
