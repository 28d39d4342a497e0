// Turns the events of some whole turns into a page of a session's transcript.

/** @import * as Api from '../../../schemas/kinet.js' */
/** @import { Timeline } from './undo.js' */
import { api } from './api.js';
import { approval } from './approval.js';
import { foldedChanges } from './changes.js';
import { badge, fill, fold, h, note, sentence, verbatim } from './dom.js';
import { dotted, duration, moment, outcomeWord, plural, short, spent, tokensOf } from './format.js';
import { liveMarkdown, markdown } from './markdown.js';
import { inUse } from './pieces.js';
import { href } from './route.js';
import { toolCall } from './tool-call.js';

/**
 * @typedef {object} Turn
 * @property {number} number
 * @property {Api.TurnStarted} started
 * @property {Api.PieceReport[]} pieces
 * @property {{ agent?: string | null, pieces: Api.PieceReport[] }[]} later What was given after the prompt.
 * @property {string} channel
 * @property {string} engine The one that has the turn now.
 * @property {string} model
 * @property {boolean} isOnFallback
 */

const STOPS = new Map([
  ['max_tokens', 'The model reached its output limit.'],
  ['max_steps', 'The turn reached its limit of steps.'],
  ['refusal', 'The model declined.'],
]);

/** @param {boolean} isReasoning @returns {{ text: string, node: HTMLElement, draw: () => void }} */
function textBlock(isReasoning) {
  const live = liveMarkdown();
  /** @type {() => HTMLElement} */
  const unfolded = () => {
    live.show(block.text);
    return live.node;
  };
  const reasoning = isReasoning ? fold('reasoning', ['Reasoning'], unfolded) : null;
  const block = {
    text: '',
    node: reasoning?.node ?? live.node,
    draw() {
      if (reasoning?.node.open ?? true) live.show(block.text);
    },
  };
  return block;
}

/** @param {Api.Quota} [quota] */
function quotaWarning(quota) {
  if (quota?.overage) return 'The allowance is used up, and this is now paid extra usage.';
  const used = quota?.used ?? 0;
  if (used >= 1) return 'The allowance is used up.';
  return used >= 0.8 ? 'The allowance is nearly used up.' : '';
}

/** @param {Api.PlanStep[]} steps */
function planSteps(steps) {
  const done = steps.filter((step) => step.status === 'completed').length;
  const items = steps.map(({ text, status }) =>
    h('li', status, h('span', { class: 'mark', role: 'img', 'aria-label': status.replace('_', ' ') }), text),
  );
  return [h('div', 'label', `Plan · ${done} of ${steps.length}`), h('ol', '', items)];
}

export class Transcript {
  node = h('div', { class: 'turns', tabindex: -1 });
  /** @type {Turn[]} */
  turns = [];
  running = false;
  tokens = 0;
  /** @type {number | undefined} */
  cost;
  /** How full the model's context is, from 0 to 1. @type {number | undefined} */
  fullness;
  /** The allowance of the engine's account. @type {Api.Quota | undefined} */
  quota;
  /** Those that wait for an answer. @type {Map<string, ReturnType<typeof approval>>} */
  approvals = new Map();
  /** @type {Map<string, ReturnType<typeof textBlock>>} */
  #texts = new Map();
  /** @type {Map<string, ReturnType<typeof toolCall>>} */
  #calls = new Map();
  /** This turn's plan for each agent. @type {Map<string, HTMLElement>} */
  #plans = new Map();
  /** @type {Set<{ draw: () => void }>} */
  #stale = new Set();
  /** @type {HTMLElement} */
  #flow = this.node;
  #byline = h('div');
  #timeline;

  /** @param {Timeline} timeline That of the whole session, since an undo reaches across pages. */
  constructor(timeline) {
    this.#timeline = timeline;
  }

  /** Shows the text that came since the last call. A burst of deltas so costs one rendering. */
  draw() {
    for (const part of this.#stale) part.draw();
    this.#stale.clear();
    this.#timeline.draw();
  }

  /** @param {Api.Event} event */
  take(event) {
    const turn = this.turns.at(-1);
    const cwd = turn?.started.cwd ?? '';
    const flow = this.#calls.get(event.agent ?? '')?.inner ?? this.#flow;
    switch (event.type) {
      case 'turn_started':
        return this.#start(event, event.turn ?? this.turns.length + 1);
      case 'context_injected':
        if (!turn) return;
        if (turn.channel) {
          turn.later.push({ agent: event.agent, pieces: event.pieces });
          flow.append(h('p', 'aside', `Given ${event.pieces.map((piece) => piece.source).join(', ')}`));
        }
        if (event.agent) return;
        turn.channel = event.channel;
        turn.pieces = [
          ...turn.pieces.filter((old) => !event.pieces.some((piece) => piece.source === old.source)),
          ...event.pieces,
        ];
        return this.#sign(turn, event.session);
      case 'engine_ready':
        if (!turn) return;
        turn.model = event.model ?? turn.model;
        return this.#sign(turn, event.session);
      case 'engine_switched':
        return turn && this.#switch(turn, event);
      case 'text_delta':
      case 'reasoning_delta':
      case 'text_completed':
      case 'reasoning_completed': {
        const block = this.#texts.get(event.id) ?? textBlock(event.type.startsWith('reasoning'));
        if (!this.#texts.has(event.id)) flow.append(block.node);
        this.#texts.set(event.id, block);
        block.text = event.type.endsWith('delta') ? block.text + event.text : event.text;
        return void this.#stale.add(block);
      }
      case 'retracted': {
        const block = this.#texts.get(event.id);
        return block?.node.replaceWith(fold('reasoning', ['Withdrawn by a retry'], () => markdown(block.text)).node);
      }
      case 'steered':
        return flow.append(h('div', 'prompt', h('div', 'label', 'Sent in mid-turn'), event.text));
      case 'tool_started': {
        const call = toolCall(event, cwd);
        this.#calls.set(event.id, call);
        return flow.append(call.node);
      }
      case 'tool_output': {
        const call = this.#calls.get(event.id);
        call?.append(event.text);
        return void (call && this.#stale.add(call));
      }
      case 'tool_completed':
        return this.#calls.get(event.id)?.complete(event);
      case 'approval_requested': {
        const card = approval(event, cwd, (answer) => api.answer(event.session, event.id, answer));
        this.approvals.set(event.id, card);
        return (this.#calls.get(event.tool_id)?.inner ?? flow).append(card.node);
      }
      case 'approval_resolved':
        this.approvals.get(event.id)?.resolve(event);
        return void this.approvals.delete(event.id);
      case 'plan_updated': {
        const plan = this.#plans.get(event.agent ?? '') ?? h('div', 'plan');
        this.#plans.set(event.agent ?? '', plan);
        fill(plan, planSteps(event.steps));
        return flow.append(plan);
      }
      case 'usage':
        this.tokens += tokensOf(event);
        if (typeof event.cost_usd === 'number') this.cost = (this.cost ?? 0) + event.cost_usd;
        if (!event.agent && event.context_tokens && event.context_window) {
          this.fullness = event.context_tokens / event.context_window;
        }
        return;
      case 'quota': {
        const words = quotaWarning(event);
        if (words && words !== quotaWarning(this.quota)) {
          const reset = event.resets_at ? ` It resets on ${moment(event.resets_at)}.` : '';
          flow.append(note(words + reset, 'warn'));
        }
        this.quota = event;
        return;
      }
      case 'compacted': {
        const { before_tokens: before, after_tokens: after } = event;
        const sizes = before && after ? ` from ${short(before)} to ${short(after)} tokens` : '';
        return flow.append(h('p', 'aside', `The conversation was shortened${sizes}.`));
      }
      case 'notice':
        if (turn && this.running && event.code === 'on_fallback') turn.isOnFallback = true;
        // The notice's own advice is for a terminal.
        if (event.code === 'memory_proposed') {
          const review = h('a', { href: href({ view: 'memory', tab: 'proposals' }) }, 'review in Memory');
          return flow.append(h('p', 'aside', event.message.replace(/`.*/, ''), review, '.'));
        }
        return flow.append(
          event.level === 'warning' ? note(event.message, 'warn') : h('p', 'aside', sentence(event.message)),
        );
      case 'turn_ended':
        return turn && this.#end(turn, event);
      case 'reverted':
        return this.node.append(this.#timeline.take(event, cwd));
    }
  }

  /** @param {Api.TurnStarted & { session: string }} started @param {number} number */
  #start(started, number) {
    const { engine } = started;
    const previous = this.turns.at(-1);
    const model = previous?.engine === engine ? previous.model : '';
    if (previous?.engine !== engine) this.quota = undefined;
    const turn = { number, started, pieces: [], later: [], channel: '', engine, model, isOnFallback: false };
    this.#timeline.begin();
    this.turns.push(turn);
    this.running = true;
    this.#byline = h('div', 'aside byline');
    const images = started.attachments?.length
      ? h(
          'div',
          'row',
          started.attachments.map((name) => badge(name)),
        )
      : null;
    const origin = started.forked_from && h('a', { href: href({ session: started.forked_from }) }, 'another session');
    this.#flow = h(
      'section',
      { class: 'turn flow', 'aria-label': `Turn ${number}` },
      origin && h('p', 'aside', 'Forked from ', origin),
      h('div', 'prompt', started.prompt, images),
      this.#byline,
    );
    this.#sign(turn, started.session);
    this.node.append(this.#flow);
  }

  /** The next engine is given everything anew. @param {Turn} turn @param {Api.EngineSwitched & { session: string }} event */
  #switch(turn, { from, to, model, error, session }) {
    fill(this.#byline, h('strong', '', from), turn.model && ` · ${turn.model}`);
    Object.assign(turn, { engine: to, model: model ?? '', isOnFallback: true, channel: '', pieces: [], later: [] });
    this.quota = this.fullness = undefined;
    this.#byline = h('div', 'aside byline');
    this.#flow.append(
      note(`${from} could not go on, so ${dotted(to, model)} takes over: ${error.message}`, 'warn'),
      this.#byline,
    );
    this.#sign(turn, session);
  }

  /** @param {Turn} turn @param {string} session */
  #sign(turn, session) {
    const address = href({ session, tab: 'given', turn: String(turn.number) });
    const given = h('a', { href: address }, `given ${plural(turn.pieces.filter(inUse).length, 'piece')}`);
    fill(this.#byline, h('strong', '', turn.engine), turn.model && ` · ${turn.model}`, turn.channel && [' · ', given]);
  }

  /** @param {Turn} turn @param {Api.TurnEnded & { session: string }} ended */
  #end({ number, started: { cwd } }, ended) {
    const { outcome, error, stop_reason: reason, output, usage, denied, changes, duration_ms: ms } = ended;
    const stop = STOPS.get(reason ?? '');
    if (output) this.#flow.append(verbatim(JSON.stringify(output, null, 2)));
    if (stop) this.#flow.append(note(stop, 'warn'));
    if (error && outcome !== 'cancelled') this.#flow.append(note(error.message, 'bad'));
    const cost = usage && spent(tokensOf(usage), usage.cost_usd);
    const summary = dotted(outcomeWord(outcome), !!ms && duration(ms), cost, !!denied && `${denied} denied`);
    if (changes?.length) this.#flow.append(foldedChanges(changes, cwd));
    const undo = this.#timeline.end(ended.session, number, this.#flow, cwd);
    this.#flow.append(h('div', 'row spread', h('p', 'aside ending', summary), changes && undo));
    this.running = false;
    this.#flow = this.node;
    for (const open of [this.#texts, this.#calls, this.#plans]) open.clear();
  }
}
