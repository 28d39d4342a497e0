// Reads a git patch as the changes that events carry.

/** @import { Change } from '../../../schemas/kinet.js' */

const MAX_DIFF_CHARS = 64_000;
const ESCAPES = new Map(Object.entries({ a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' }));

/** git puts an unusual name in quotes, with its bytes in octal. @param {string} name */
function unquoted(name) {
  if (!name.startsWith('"')) return name;
  return name.slice(1, -1).replace(/(?:\\[0-7]{3})+|\\(.)/g, (escape, /** @type {string | undefined} */ letter) => {
    if (letter) return ESCAPES.get(letter) ?? letter;
    return new TextDecoder().decode(Uint8Array.from(escape.split('\\').slice(1), (octal) => parseInt(octal, 8)));
  });
}

/** @param {string} text One file's part, after `diff --git `. @returns {Change} */
function changeOf(text) {
  const start = text.indexOf('\n@@ ') + 1;
  const [names = '', ...header] = (start ? text.slice(0, start) : text).split('\n');
  /** @param {string} label */
  const field = (label) => header.find((line) => line.startsWith(label))?.slice(label.length);
  const [from, to] = [field('rename from '), field('rename to ')];
  const diff = start ? text.slice(start) : '';
  const truncated = diff.length > MAX_DIFF_CHARS;
  const shown = { diff: truncated ? diff.slice(0, diff.lastIndexOf('\n', MAX_DIFF_CHARS)) : diff, truncated };
  if (from && to) return { kind: 'move', from: unquoted(from), path: unquoted(to), ...shown };
  // The line holds the same name twice, and a name may have spaces.
  const path = unquoted(names.slice((names.length + 1) / 2)).replace(/^b\//, '');
  return { kind: field('new file ') ? 'add' : field('deleted file ') ? 'delete' : 'modify', path, ...shown };
}

/** @param {string} patch */
export const changesOf = (patch) => `\n${patch}`.split('\ndiff --git ').slice(1).map(changeOf);
