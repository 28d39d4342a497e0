// Colours code with highlight.js, which is fetched only once there is code to colour.

import { h } from './dom.js';

/** More would hold up the page. */
const MAX_CHARS = 64_000;
const ESCAPES = new Map(Object.entries({ '&amp;': '&', '&lt;': '<', '&gt;': '>', '&quot;': '"', '&#x27;': "'" }));

/** Kept, so that code which is still streaming is coloured before each paint, and does not flicker.
 * @type {Promise<typeof import('./vendor/highlight.js') | undefined> | undefined} */
let fetched;

/** The nodes of each line. The library's markup is only cut into runs here, so none of it is parsed as HTML.
 * @param {string} markup */
function linesOf(markup) {
  /** @type {(Node | string)[][]} */
  const lines = [[]];
  /** @type {string[]} */
  const scopes = [];
  for (const [part, scope] of markup.matchAll(/<span class="([^"]*)">|<\/span>|\n|[^<\n]+/g)) {
    if (scope !== undefined) scopes.push(scope);
    else if (part === '</span>') scopes.pop();
    else if (part === '\n') lines.push([]);
    else {
      const text = part.replace(/&[^;]+;/g, (escape) => ESCAPES.get(escape) ?? escape);
      lines.at(-1)?.push(scopes.length ? h('span', scopes.at(-1), text) : text);
    }
  }
  return lines;
}

/** Gives nothing for a language that the library does not know, or if the library cannot be fetched.
 * @param {string} code @param {string} language A name, or a file's ending. */
export async function highlighted(code, language) {
  if (!language || !code || code.length > MAX_CHARS) return undefined;
  const library = await (fetched ??= import('./vendor/highlight.js').catch(() => undefined));
  if (!library?.default.getLanguage(language)) return undefined;
  return linesOf(library.default.highlight(code, { language, ignoreIllegals: true }).value);
}
