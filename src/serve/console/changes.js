// Lists of changed files: a turn's, a whole session's, and those that an apply brings to the checkout.

/** @import { Change, Restored } from '../../../schemas/kinet.js' */
import { api } from './api.js';
import { diff, nameOf, tally, verbOf } from './diff.js';
import { fold, h, icon, messageOf, note, tell, toast } from './dom.js';
import { plural, relative } from './format.js';
import { changesOf } from './patch.js';

const OPEN_FILES = 8;
const OPEN_CHARS = 12_000;

/** Each file folds, and all start open if that is little to draw. @param {Change[]} changes @param {string} cwd */
export function changeList(changes, cwd) {
  const size = changes.reduce((sum, change) => sum + (change.diff?.length ?? 0), 0);
  const files = changes.map((change) => {
    const summary = [h('code', '', nameOf(change, cwd)), h('small', 'muted', verbOf(change)), tally([change])];
    const { node } = fold('tool file', summary, () => {
      if (change.unkept) return note('No checkpoint could keep this file, so an undo leaves it as it is.', 'warn');
      return change.diff || change.truncated ? diff(change, cwd) : h('p', 'aside', 'There is no text to compare.');
    });
    node.open = changes.length <= OPEN_FILES && size <= OPEN_CHARS && Boolean(change.diff || change.unkept);
    return node;
  });
  return h('div', 'files', files);
}

/** The same, folded to one line. @param {Change[]} changes @param {string} cwd */
export function foldedChanges(changes, cwd) {
  const summary = [icon('edit'), h('span', 'name', `${plural(changes.length, 'file')} changed`), tally(changes)];
  return fold('tool changes', summary, () => changeList(changes, cwd)).node;
}

/** @param {Restored} restored @param {string} cwd */
export function leftAlone({ left = [] }, cwd) {
  const names = left.map((path) => relative(path, cwd)).join(', ');
  return names && h('p', 'note warn', `These files cannot be restored or written, and stay as they are: ${names}`);
}

/** The net changes of all the turns that count. @param {string} id */
export async function sessionChanges(id) {
  const changes = changesOf((await api.diff(id)).patch);
  if (!changes.length) return [h('p', 'muted', 'No files are changed.')];
  return [h('p', 'row aside', `${plural(changes.length, 'file')} changed`, tally(changes)), changeList(changes, '.')];
}

/** Brings a worktree's changes to the checkout. @param {string} id @param {string} cwd */
export async function apply(id, cwd) {
  try {
    const { applied } = await api.op(id, { type: 'apply' });
    const count = applied?.changes?.length ?? 0;
    const left = applied && leftAlone(applied, cwd);
    if (left) tell('Applied in part', left);
    else toast(count ? `Applied the changes to ${plural(count, 'file')}.` : 'There was nothing new to apply.');
  } catch (error) {
    tell('Cannot apply', note(messageOf(error), 'bad'));
  }
}
