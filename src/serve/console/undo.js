// Which of a transcript's turns count, and the buttons that take them back and bring them back.

/** @import { Reverted } from '../../../schemas/kinet.js' */
import { api } from './api.js';
import { changeList, foldedChanges, leftAlone } from './changes.js';
import { badge, button, confirmed, h, messageOf, note, tell } from './dom.js';
import { listed } from './format.js';

/** @param {number[]} turns */
const named = (turns) =>
  `turn${turns.length === 1 ? '' : 's'} ${listed(turns.toSorted((a, b) => a - b).map(String))}`;

export class Timeline {
  /** The turns that have ended. @type {Map<number, { section: HTMLElement, mark: HTMLElement, undo: HTMLElement }>} */
  #turns = new Map();
  /** Each undo and redo, with an undo's button. Earlier pages come later, so they are put in order when drawn.
   * @type {{ seq: number, turns: number[], redo?: HTMLElement }[]} */
  #reverts = [];
  #isStale = false;
  /** Grows with each event that would outdate a preview. */
  #revision = 0;

  /** Notes that a turn has begun. */
  begin() {
    this.#revision++;
  }

  /** Gives an ended turn's button.
   * @param {string} session @param {number} turn @param {HTMLElement} section @param {string} cwd */
  end(session, turn, section, cwd) {
    const undo = button('Undo', () => this.#revert(session, { type: 'undo', turn }, cwd), 'quiet small revert');
    const mark = badge('Undone', 'warn');
    section.prepend(mark);
    this.#turns.set(turn, { section, mark, undo });
    this.#isStale = true;
    return undo;
  }

  /** Gives the transcript's entry for an undo or a redo.
   * @param {Reverted & { session: string, seq?: number | null }} event @param {string} cwd */
  take(event, cwd) {
    const takeBack = () => this.#revert(event.session, { type: 'redo' }, cwd);
    const redo = event.redo ? undefined : button('Redo', takeBack, 'small revert');
    const line = h('div', 'row spread', h('p', 'aside', `${redo ? 'Undid' : 'Redid'} ${named(event.turns)}.`), redo);
    this.#reverts.push({ seq: event.seq ?? 0, turns: event.turns, redo });
    this.#isStale = true;
    this.#revision++;
    const files = event.changes?.length ? foldedChanges(event.changes, cwd) : null;
    return h('div', 'flow reverted', line, files, leftAlone(event, cwd));
  }

  draw() {
    if (!this.#isStale) return;
    this.#isStale = false;
    /** @type {Set<number>} */
    const undone = new Set();
    /** The undos that stand. Only the last can be taken back. */
    const standing = [];
    for (const { turns, redo } of this.#reverts.sort((a, b) => a.seq - b.seq)) {
      for (const turn of turns) undone[redo ? 'add' : 'delete'](turn);
      if (redo) standing.push(redo);
      else standing.pop();
    }
    const last = [...this.#turns.keys()].reduce((last, turn) => (undone.has(turn) ? last : Math.max(last, turn)), 0);
    for (const [turn, { section, mark, undo }] of this.#turns) {
      undo.hidden = section.classList.toggle('undone', undone.has(turn));
      mark.hidden = !undo.hidden;
      undo.textContent = turn === last ? 'Undo' : 'Undo from here';
    }
    for (const { redo } of this.#reverts) if (redo) redo.hidden = redo !== standing.at(-1);
  }

  /** Shows what would change, and asks.
   * @param {string} session @param {{ type: 'undo', turn: number } | { type: 'redo' }} op @param {string} cwd */
  async #revert(session, op, cwd) {
    const [verb, memory] = op.type === 'undo' ? ['Undo', 'forgets'] : ['Redo', 'remembers'];
    const revision = this.#revision;
    try {
      const { reverted } = await api.op(session, { ...op, dry_run: true });
      const { turns = [], changes = [] } = reverted ?? {};
      const files = changes.length ? 'These files change:' : 'No file changes.';
      const text = `The model ${memory} ${turns.length === 1 ? 'this turn' : 'these turns'}. ${files}`;
      const preview = [changes.length > 0 && changeList(changes, cwd), reverted && leftAlone(reverted, cwd)];
      if (!(await confirmed(`${verb} ${named(turns)}?`, text, verb, ...preview))) return;
      if (revision !== this.#revision) throw new Error('The session has gone on since the preview. Try again.');
      await api.op(session, op);
    } catch (error) {
      tell(`Cannot ${op.type}`, note(messageOf(error), 'bad'));
    }
  }
}
