// The messages that the engine has yet to take: those that the server has queued, and those on their way from here.

/** @import { QueuedPrompt } from '../../../schemas/kinet.js' */
import { api } from './api.js';
import { badge, button, h } from './dom.js';

export class Queue {
  node = h('div', 'flow queue');
  /** By request id. @type {Map<string, HTMLElement>} */
  #queued = new Map();
  /** Sent from here, and not yet seen in the server's queue or in a turn. @type {Map<string, HTMLElement>} */
  #sent = new Map();
  /** An answer that was under way when one of these left the queue must not bring it back. @type {Set<string>} */
  #gone = new Set();
  #session;
  #withdrawn;

  /** @param {string} session @param {(prompt: QueuedPrompt) => void} withdrawn */
  constructor(session, withdrawn) {
    this.#session = session;
    this.#withdrawn = withdrawn;
  }

  get isEmpty() {
    return !this.#queued.size && !this.#sent.size;
  }

  /** Shows a message until `drop` or the server's queue takes its place.
   * @param {string} request @param {string} label @param {string} text */
  add(request, label, text) {
    const node = h('div', 'prompt queued', h('div', 'label', label), text);
    this.#sent.set(request, node);
    this.node.append(node);
  }

  /** @param {string} request */
  drop(request) {
    this.#gone.add(request);
    for (const nodes of [this.#sent, this.#queued]) {
      nodes.get(request)?.remove();
      nodes.delete(request);
    }
  }

  /** @param {QueuedPrompt[]} prompts The server's queue. */
  show(prompts) {
    for (const [request, node] of this.#queued) {
      if (prompts.some((it) => it.request_id === request)) continue;
      node.remove();
      this.#queued.delete(request);
    }
    for (const prompt of prompts) {
      const request = prompt.request_id;
      if (this.#gone.has(request) || this.#queued.has(request)) continue;
      const withdraw = button('Withdraw', () => this.#withdraw(prompt), 'quiet small');
      const images = prompt.attachments.map((name) => badge(name));
      const head = h('div', 'row spread', h('span', 'label', 'Queued'), withdraw);
      const node = h('div', 'prompt queued', head, prompt.text, images.length > 0 && h('div', 'row', images));
      this.#sent.get(request)?.remove();
      this.#sent.delete(request);
      this.#queued.set(request, node);
      this.node.append(node);
    }
  }

  /** @param {QueuedPrompt} prompt */
  async #withdraw(prompt) {
    // A program waits for its prompt's turn to end, so that one is cancelled.
    if (prompt.typed) await api.withdraw(this.#session, prompt.request_id);
    else await api.op(this.#session, { type: 'cancel', request_id: prompt.request_id });
    this.drop(prompt.request_id);
    this.#withdrawn(prompt);
  }
}
