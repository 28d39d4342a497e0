/** @import { ApprovalRequested, ApprovalResolved, Question } from '../../../schemas/kinet.js' */
/** @import { Answer } from './api.js' */
import { diff } from './diff.js';
import { button, fill, h, verbatim } from './dom.js';
import { dotted } from './format.js';

/** @param {Question} question @param {string} group */
function questionField(question, group) {
  const type = question.multiple ? 'checkbox' : 'radio';
  const boxes = (question.options ?? []).map((value) => h('input', { type, name: group, value }));
  const label = boxes.length ? 'Another answer' : 'Your answer';
  const other = h('input', { type: 'text', placeholder: label, 'aria-label': label });
  if (!question.multiple) {
    other.addEventListener('input', () => boxes.forEach((box) => (box.checked = false)));
    for (const box of boxes) box.addEventListener('change', () => (other.value = ''));
  }
  const choices = boxes.map((box) => h('label', 'row tight', box, box.value));
  return {
    id: question.id,
    node: h('fieldset', '', h('legend', '', question.text), choices, other),
    chosen: () => [...boxes.filter((box) => box.checked).map((box) => box.value), other.value.trim()].filter(Boolean),
  };
}

/** @param {ApprovalRequested} request @param {ApprovalResolved} resolved */
function verdict(request, { decision, by, answers, message }) {
  if (by === 'cancel') return 'The turn ended before an answer';
  const who = by === 'user' ? 'You' : 'The access level or policy';
  if (decision === 'deny') return dotted(`${who} ${request.questions?.length ? 'declined' : 'denied this'}`, message);
  const given = (request.questions ?? []).map(({ id, text }) => `${text} ${[answers?.[id] ?? []].flat().join(', ')}`);
  return dotted(...given) || `${who} allowed this${decision === 'allow_session' ? ' for the session' : ''}`;
}

/** A request for permission or for answers.
 * @param {ApprovalRequested} request @param {string} cwd @param {(answer: Answer) => Promise<void>} send */
export function approval(request, cwd, send) {
  const fields = (request.questions ?? []).map((question) => questionField(question, `${request.id} ${question.id}`));
  const why = h('input', {
    type: 'text',
    placeholder: 'If you deny, say why (optional)',
    'aria-label': 'Why you deny',
  });
  const deny = () => send({ decision: 'deny', message: why.value.trim() || undefined });
  const answer = () => {
    if (fields.some((field) => !field.chosen().length)) throw new Error('Answer each question, or decline.');
    return send({ decision: 'allow', answers: Object.fromEntries(fields.map((field) => [field.id, field.chosen()])) });
  };
  const [answerButton, denyButton] = [button('Answer', answer, 'primary'), button('Deny', deny)];
  const actions = fields.length
    ? [answerButton, button('Decline', deny)]
    : [
        button('Allow', () => send({ decision: 'allow' }), 'primary'),
        button('Allow for the session', () => send({ decision: 'allow_session' })),
        denyButton,
        why,
      ];
  const heading = fields.length ? 'The agent has a question' : 'The agent needs your approval';
  const node = h(
    'div',
    { class: 'approval stack', role: 'group', 'aria-label': heading, tabindex: -1, hidden: request.settled },
    h('div', '', h('strong', '', heading), request.reason && h('p', 'muted', request.reason)),
    request.command
      ? verbatim(`$ ${request.command}`)
      : !fields.length && !request.changes?.length && verbatim(request.title),
    request.grants?.map((grant) => h('p', '', `It would also get to ${grant}`)),
    request.changes?.map((change) => diff(change, cwd)),
    fields.map((field) => field.node),
    h('div', 'row', actions),
  );
  node.addEventListener('keydown', ({ key, isComposing, target }) => {
    if (key !== 'Enter' || isComposing || !(target instanceof HTMLInputElement)) return;
    (target === why ? denyButton : answerButton).click();
  });
  // The next request can appear under the pointer between the two halves of a double click.
  node.addEventListener('click', (event) => event.detail > 1 && event.stopPropagation(), { capture: true });
  return {
    node,
    /** @param {ApprovalResolved} resolved */
    resolve(resolved) {
      if (node.contains(document.activeElement)) node.focus({ preventScroll: true });
      node.hidden = false;
      node.className = 'aside verdict';
      node.removeAttribute('role');
      node.removeAttribute('aria-label');
      fill(node, verdict(request, resolved));
    },
  };
}
