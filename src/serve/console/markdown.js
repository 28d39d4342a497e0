// Builds nodes from markdown-it's tokens. Its HTML renderer is never used, so HTML in the source stays text.

/** @import { Token } from './vendor/markdown-it.js' */
import { button, fill, h, inOrder, toast } from './dom.js';
import { highlighted } from './highlight.js';
import footnotes from './vendor/markdown-it-footnote.js';
import MarkdownIt from './vendor/markdown-it.js';

const parser = new MarkdownIt({ html: false, linkify: true }).use(footnotes);
// `main.rs` is a file, not a host.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
// `link` decides instead, and keeps the label of an address that it refuses.
parser.validateLink = () => true;

/** Thousands of nested marks would stall the page's layout. */
const MAX_DEPTH = 64;
const PLAIN_TAGS = /** @type {const} */ (['p', 'blockquote', 'ul', 'li', 'thead', 'tbody', 'tr', 'em', 'strong', 's']);

/** Only the web and mail are linked. @param {Token} token @param {string} attribute */
function link(token, attribute) {
  const target = String(token.attrGet(attribute) ?? '');
  if (!/^(https?:\/\/|mailto:)/i.test(target)) return h('span', { class: 'unlinked', title: target });
  return h('a', { href: target, title: target, target: '_blank', rel: 'noopener noreferrer' });
}

/** @param {Token} token */
function codeBlock({ content, info }) {
  const [text, [language = '']] = [content.replace(/\n$/, ''), info.trim().split(/[\s,]/)];
  const copy = button('Copy', () => navigator.clipboard.writeText(text).then(() => toast('Copied.')), 'quiet small');
  const head = h('div', 'row spread', h('small', 'muted', language), isSecureContext && copy);
  const code = h('code', '', inOrder(text));
  void highlighted(inOrder(text), language).then(
    (lines) => lines && fill(code, lines.flatMap((line, index) => (index ? ['\n', ...line] : line))),
  );
  return h('div', 'code', head, h('pre', { tabindex: 0 }, code));
}

/** The element that a token opens. @param {Token} token @param {number[]} levels Those of the headings above.
 * @returns {HTMLElement} */
function opened(token, levels) {
  switch (token.type) {
    case 'heading_open': {
      // To a screen reader the page's own heading has the first level, and none is skipped.
      const level = Number(token.tag.slice(1));
      while ((levels.at(-1) ?? 0) >= level) levels.pop();
      const tag = /** @type {const} */ (['h2', 'h3', 'h4', 'h5'])[levels.push(level) - 1] ?? 'h6';
      return h(tag, `level-${level}`);
    }
    case 'ordered_list_open':
      return h('ol', { start: token.attrGet('start') });
    case 'table_open':
      return h('table');
    case 'th_open':
    case 'td_open':
      return h(token.tag === 'th' ? 'th' : 'td', /right|center/.exec(String(token.attrGet('style')))?.[0]);
    case 'link_open':
      return link(token, 'href');
    case 'footnote_block_open':
      return h('ol', { class: 'footnotes', 'aria-label': 'Footnotes' });
    case 'footnote_open':
      return h('li', { tabindex: -1 });
    default:
      return h(PLAIN_TAGS.find((tag) => tag === token.tag) ?? 'span');
  }
}

/** A button, since the address's fragment is taken by the route. @param {number} index */
function footnoteMark(index) {
  const node = h('button', { type: 'button', 'aria-label': `Footnote ${index + 1}` }, `[${index + 1}]`);
  node.addEventListener('click', () => {
    const note = node.closest('.markdown')?.querySelector('.footnotes')?.children[index];
    if (note instanceof HTMLElement) note.focus();
  });
  return h('sup', '', node);
}

/** @param {Token} token @param {Element} parent @returns {Node | string} */
function leaf(token, parent) {
  switch (token.type) {
    case 'fence':
    case 'code_block':
      return codeBlock(token);
    case 'code_inline':
      return h('code', '', inOrder(token.content));
    case 'softbreak':
    case 'hardbreak':
      return h('br');
    case 'hr':
      return h('hr');
    case 'footnote_ref':
      return footnoteMark(token.meta?.id ?? 0);
    case 'image': {
      // Fetching an image would tell its host whatever the model put in the address.
      const node = parent.closest('a') ? h('span') : link(token, 'src');
      node.append(`Image: ${token.content || token.attrGet('src')}`);
      return node;
    }
    default: {
      const item = parent.closest('li');
      const startsItem = item && !item.textContent;
      return startsItem ? token.content.replace(/^\[ \] /, '☐ ').replace(/^\[x\] /i, '☑ ') : token.content;
    }
  }
}

/** @param {Element} root @param {Token[]} tokens @param {number[]} levels */
function build(root, tokens, levels) {
  const parents = [root];
  for (const token of tokens) {
    const parent = parents.at(-1) ?? root;
    if (token.hidden) continue;
    if (token.nesting < 0) {
      parents.pop();
      // An empty corner heads nothing.
      if (parent.tagName === 'TH' && token.tag === 'th' && !parent.textContent) parent.replaceWith(h('td'));
    } else if (token.nesting > 0 && parents.length > MAX_DEPTH) parents.push(parent);
    else if (token.nesting > 0) {
      const node = opened(token, levels);
      parent.append(token.tag === 'table' ? h('div', { class: 'table', tabindex: 0 }, node) : node);
      parents.push(node);
    } else if (token.type === 'inline') build(parent, token.children ?? [], levels);
    else parent.append(leaf(token, parent));
  }
}

/** The tokens of each outermost block. @param {string} text */
function blocksOf(text) {
  /** @type {Token[][]} */
  const blocks = [];
  let depth = 0;
  for (const token of parser.parse(text, {})) {
    if (!depth) blocks.push([]);
    blocks.at(-1)?.push(token);
    depth += token.nesting;
  }
  return blocks;
}

/** Differs if the nodes would. The source does not tell: a later definition can make a link of an earlier text.
 * @param {Token[]} tokens @returns {string} */
const signature = (tokens) =>
  tokens
    .map((it) => `${it.type} ${it.tag} ${it.hidden} ${it.info} ${it.children ? signature(it.children) : it.content}`)
    .concat(tokens.map((it) => `${it.attrGet('href') ?? it.attrGet('src') ?? it.attrGet('style') ?? ''}`))
    .join('\0');

/** A text that grows. Its settled blocks keep their nodes, and so the reader's selection. */
export function liveMarkdown() {
  const node = h('div', 'markdown');
  /** @type {{ key: string, levels: number[] }[]} */
  const shown = [];
  /** @param {string} text */
  const show = (text) => {
    const blocks = blocksOf(text).map((tokens) => ({ tokens, key: signature(tokens) }));
    let kept = 0;
    while (kept < blocks.length && blocks[kept]?.key === shown[kept]?.key) kept++;
    while (node.children[kept]) node.lastElementChild?.remove();
    shown.length = kept;
    for (const { tokens, key } of blocks.slice(kept)) {
      const levels = [...(shown.at(-1)?.levels ?? [])];
      build(node, tokens, levels);
      shown.push({ key, levels });
    }
  };
  return { node, show };
}

/** @param {string} text */
export function markdown(text) {
  const { node, show } = liveMarkdown();
  show(text);
  return node;
}
