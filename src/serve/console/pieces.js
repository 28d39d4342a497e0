// The pieces of guidance, and how much of each budget they take.

/** @import { ContextReport, PieceReport, PieceText } from '../../../schemas/kinet.js' */
import { badge, empty, fold, h, note, sentence, verbatim } from './dom.js';
import { baseName, capitalized, dotted, number } from './format.js';
import { meter } from './page.js';

const STATUSES = new Map([
  ['injected', { tone: 'good', meaning: '' }],
  ['cut', { tone: 'warn', meaning: 'Sent in part' }],
  ['native', { tone: 'accent', meaning: 'The engine loads it by itself' }],
  ['unchanged', { tone: 'accent', meaning: 'The engine has it from an earlier turn' }],
]);

const OCCASIONS = new Map([
  ['always', 'Applies to every turn here'],
  ['described', 'Applies when the agent finds that it fits'],
  ['recalled', 'Applies when a prompt is about it'],
  ['once', 'Applies to one turn'],
]);

/** Whether the model has its text. @param {PieceReport} piece */
export const inUse = (piece) => STATUSES.has(piece.status);

/** What the engine loads by itself costs no budget. @param {PieceReport} piece */
const taken = (piece) => (piece.status === 'unchanged' ? piece.chars : piece.sent_chars);

/** @param {PieceReport[]} pieces @param {ContextReport} report */
export function budgets(pieces, report) {
  /** @param {PieceReport[]} some */
  const sum = (some) => some.reduce((total, piece) => total + taken(piece), 0);
  /** The cap is on each such file. @param {string} name */
  const largest = (name) => Math.max(0, ...pieces.filter((piece) => baseName(piece.source) === name).map(taken));
  // A source with no dot or slash is a label, not a file.
  const files = pieces.filter(
    ({ block, source }) => block === 'rules' && /[./]/.test(source) && baseName(source) !== 'KINET.md',
  );
  /** @type {[string, number, number][]} */
  const rows = [
    ['Instruction files', sum(files), report.max_instruction_chars],
    ['KINET.md', largest('KINET.md'), report.max_rules_chars],
    ['KINET-CONTEXT.md', largest('KINET-CONTEXT.md'), report.max_context_chars],
    ['Memory', sum(pieces.filter((piece) => piece.block === 'memory')), report.max_memory_chars],
  ];
  const cards = rows.map(([label, used, limit]) =>
    h(
      'div',
      'card',
      h('strong', '', label),
      meter(label, used, limit),
      h('small', 'muted', `${number(used)} of ${number(limit)} characters`),
    ),
  );
  return h('div', 'budgets', cards);
}

/** The log keeps only the size of what a turn was given, so the text is always today's.
 * @param {PieceReport} piece @param {ContextReport | undefined} report @param {PieceText | undefined} now */
function textOf(piece, report, now) {
  if (!now) return h('p', 'aside', 'Its text is not kept: it came with that turn alone, or its file is gone.');
  const hasChanged = report?.pieces.find(({ source }) => source === piece.source)?.chars !== piece.chars;
  return [
    hasChanged && note('It has changed since that turn. This is today’s text.', 'warn'),
    piece.chars ? verbatim(now.text) : h('p', 'aside', 'It has no text that can be given.'),
  ];
}

/** @param {PieceReport} piece @param {ContextReport} [report] */
function row(piece, report) {
  const status = STATUSES.get(piece.status);
  const now = report?.texts?.find(({ source }) => source === piece.source);
  const patterns = piece.globs?.map((glob) => `\`${glob}\``).join(', ');
  const occasion = patterns ? `Applies to files that match ${patterns}` : OCCASIONS.get(now?.applies ?? '');
  const reason = patterns && piece.status === 'listed' ? '' : (piece.reason ?? status?.meaning ?? '');
  const why = dotted(occasion, capitalized(reason), piece.description);
  const name = fold('piece', [h('code', '', piece.source)], () => textOf(piece, report, now)).node;
  const size = piece.status === 'cut' ? `${number(piece.sent_chars)} of ${number(piece.chars)}` : number(piece.chars);
  return h(
    'tr',
    '',
    h('td', '', name, h('div', 'aside', sentence(why))),
    h('td', 'muted wide-only', piece.block),
    h('td', '', badge(piece.status, status?.tone)),
    h('td', 'right wide-only', size),
  );
}

/** @param {PieceReport[]} pieces @param {ContextReport} [report] Today's, which has the texts. */
export function pieceTable(pieces, report) {
  if (!pieces.length) return empty('No guidance', 'There were no rules, context or memories to give.');
  const head = h(
    'tr',
    '',
    h('th', '', 'Piece'),
    h('th', 'wide-only', 'Block'),
    h('th', '', 'Status'),
    h('th', 'right wide-only', 'Characters'),
  );
  const rows = pieces.map((piece) => row(piece, report));
  return h('div', 'table pieces', h('table', '', h('thead', '', head), h('tbody', '', rows)));
}
