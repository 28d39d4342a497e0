/** @import { Change } from '../../../schemas/kinet.js' */
import { fill, h, inOrder, note } from './dom.js';
import { baseName, relative } from './format.js';
import { highlighted } from './highlight.js';

const VERBS = new Map([
  ['add', 'new'],
  ['delete', 'deleted'],
  ['move', 'moved'],
]);

/** @param {Change} change */
export const verbOf = (change) => VERBS.get(change.kind);

/** @param {Change} change @param {string} cwd */
export const nameOf = (change, cwd) =>
  inOrder([change.from, change.path].flatMap((path) => (path ? relative(path, cwd) : [])).join(' → '));

/** The lines after the file header. @param {Change} change */
function linesOf(change) {
  const lines = change.diff ? change.diff.replace(/\n$/, '').split('\n') : [];
  return lines.slice(
    Math.max(
      0,
      lines.findIndex((line) => line.startsWith('@@')),
    ),
  );
}

/** How many lines were added and removed. @param {Change[]} changes */
export function tally(changes) {
  const lines = changes.flatMap(linesOf);
  const [added, removed] = ['+', '-'].map((sign) => lines.filter((line) => line.startsWith(sign)).length);
  return h('span', 'tally', !!added && h('ins', '', `+${added}`), !!removed && h('del', '', `−${removed}`));
}

/** Colours lines that follow each other in one version of a file. @param {HTMLElement[]} lines @param {string} path */
async function colour(lines, path) {
  const code = lines.map((line) => line.textContent).join('\n');
  const coloured = await highlighted(code, baseName(path).split('.').at(-1) ?? '');
  if (coloured) lines.forEach((line, index) => fill(line, coloured[index]));
}

/** @param {Change} change @param {string} cwd */
export function diff(change, cwd) {
  /** Each hunk's old and new lines are coloured apart, since a string or a comment may be open in only one.
   * @type {{ old: HTMLElement[], now: HTMLElement[] }[]} */
  const hunks = [];
  let [before, after] = [1, 1];
  const rows = linesOf(change).map((line, index) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (hunk || index === 0) hunks.push({ old: [], now: [] });
    if (hunk && index === 0) return null;
    if (/^[@\\]/.test(line)) return h('div', 'hunk', h('span', 'number'), line);
    const kind = line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : '';
    const shown = kind === 'removed' ? before : after;
    if (kind !== 'added') before++;
    if (kind !== 'removed') after++;
    const code = h('span', '', inOrder(line.slice(1)));
    if (kind !== 'added') hunks.at(-1)?.old.push(code);
    if (kind !== 'removed') hunks.at(-1)?.now.push(code);
    return h('div', kind, h('span', 'number', String(shown)), h('span', 'sign', line[0]), code);
  });
  for (const { old, now } of hunks) void colour(old, change.path).then(() => colour(now, change.path));
  return h(
    'figure',
    'diff',
    h('figcaption', 'row', h('code', '', nameOf(change, cwd)), h('small', 'muted', verbOf(change)), tally([change])),
    rows.length > 0 && h('pre', { tabindex: 0 }, h('div', 'lines', rows)),
    change.truncated && note('The diff is longer than this.', 'warn'),
  );
}
