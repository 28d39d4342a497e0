// Where a prompt is written, with the choice of engine and model.

/** @import { Attachment } from '../../../schemas/kinet.js' */
/** @import { Prompt } from './api.js' */
import { api } from './api.js';
import { button, fill, guarded, h, icon, iconButton, select } from './dom.js';
import { changes, defaultEngine, engineStatus, state } from './state.js';
import { drafts, settings } from './storage.js';

/** @param {File} file @returns {Promise<Attachment>} */
const readImage = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, base64: String(reader.result).replace(/^.*,/, '') });
    reader.onerror = () => reject(new Error(`${file.name} could not be read. Attach it again.`));
    reader.readAsDataURL(file);
  });

/** @param {DataTransfer | null} data */
const imagesIn = (data) => [...(data?.files ?? [])].filter((file) => file.type.startsWith('image/'));

/** The page's policy allows no `blob:` address. @param {File} file */
function thumbnail(file) {
  const node = h('img', { class: 'thumbnail', alt: true });
  const reader = new FileReader();
  reader.onload = () => (node.src = String(reader.result));
  reader.readAsDataURL(file);
  return node;
}

/** @param {AbortSignal} signal */
function enginePicker(signal) {
  const engine = select(
    'Engine',
    state.server.engines.map((name) => [name, name]),
    defaultEngine(),
  );
  const models = h('datalist', { id: 'models' });
  const model = h('input', { type: 'text', list: 'models', 'aria-label': 'Model' });
  const problem = h('p', { class: 'note warn', hidden: true });
  let chosen = false;
  let listed = '';
  let last = { name: '', modelName: '', turn: -1 };
  const draw = () => {
    if (!chosen) engine.value = defaultEngine();
    for (const option of engine.options) {
      const status = engineStatus(option.value);
      const text = status ? status.title + (status.usable ? '' : ' (not ready)') : option.value;
      if (option.text !== text) option.text = text;
    }
    model.placeholder = (engine.value === last.name && last.modelName) || 'Default model';
    problem.textContent = engineStatus(engine.value)?.error?.message ?? '';
    problem.hidden = !problem.textContent;
  };
  engine.addEventListener('change', () => {
    chosen = true;
    model.value = '';
    settings.set('engine', engine.value);
    draw();
  });
  // Listing can start a CLI, so it waits until someone looks. Any name can be typed without it.
  model.addEventListener('focus', async () => {
    const name = engine.value;
    if (listed === name) return;
    listed = name;
    fill(models);
    const found = await api.models(name).catch(() => []);
    if (listed === name)
      fill(
        models,
        found.map(({ id, title }) => new Option(title, id)),
      );
  });
  changes.addEventListener('engines', draw, { signal });
  draw();
  /** Takes up a turn's engine once, so that a choice made for the next turn stands.
   * @param {string} name @param {string} modelName @param {number} turn */
  const follow = (name, modelName, turn) => {
    if (turn !== last.turn || engine.value === last.name) engine.value = name;
    last = { name, modelName, turn };
    chosen = true;
    draw();
  };
  return { engine, model, models, problem, follow };
}

/**
 * @param {object} options
 * @param {string} options.draft The key under which unsent text is kept.
 * @param {AbortSignal} options.signal
 * @param {(prompt: Prompt) => Promise<unknown>} options.send
 * @param {(text: string) => Promise<unknown>} [options.steer]
 * @param {() => Promise<unknown>} [options.stop]
 */
export function composer({ draft, signal, send, steer, stop }) {
  /** @type {File[]} */
  let files = [];
  const picker = enginePicker(signal);
  const input = h('textarea', { rows: 1, 'aria-label': 'Message', autofocus: true }, drafts.get(draft));
  const chooser = h('input', { type: 'file', accept: 'image/*', multiple: true, hidden: true });
  const attached = h('div', 'row attached');

  /** @param {File[]} now */
  function attach(now) {
    files = now;
    const chips = files.map((file) => {
      const remove = () => attach(files.filter((other) => other !== file));
      const chip = button([thumbnail(file), file.name, icon('close')], remove, 'small');
      chip.ariaLabel = `Remove ${file.name}`;
      return chip;
    });
    fill(attached, chips);
  }

  /** @param {string} text */
  function write(text) {
    input.value = text;
    drafts.set(draft, text);
  }

  /** Puts a text that was not delivered before whatever has been typed since. @param {string} text */
  function giveBack(text) {
    write([text, input.value].filter(Boolean).join('\n'));
    input.focus();
  }

  /** Empties the field at once, so that typing can go on, and gives the text back on a failure.
   * @param {(text: string) => Promise<unknown> | undefined} deliver */
  async function submit(deliver) {
    const text = input.value;
    input.focus();
    if (!text.trim()) return;
    write('');
    try {
      await deliver(text);
    } catch (error) {
      giveBack(text);
      throw error;
    }
  }

  const sendButton = button(
    'Send',
    () =>
      submit(async (text) => {
        const images = await Promise.all(files.map(readImage));
        await send({ text, images, engine: picker.engine.value, model: picker.model.value.trim() || undefined });
        attach([]);
      }),
    'primary',
  );
  // A steer is answered only once the engine takes it, and the button must stay free for another.
  const steerButton = button('Steer', () => void guarded(() => submit((text) => steer?.(text)))());
  steerButton.title = 'Send this into the running turn (Ctrl+Enter)';
  const stopButton = button(
    'Stop',
    () => {
      input.focus();
      return stop?.();
    },
    'danger',
  );

  input.addEventListener('input', () => drafts.set(draft, input.value));
  input.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    ((event.ctrlKey || event.metaKey) && !steerButton.hidden ? steerButton : sendButton).click();
  });
  input.addEventListener('paste', (event) => {
    const images = imagesIn(event.clipboardData);
    if (images.length) attach([...files, ...images]);
  });
  input.addEventListener('drop', (event) => {
    const images = imagesIn(event.dataTransfer);
    if (!images.length) return;
    event.preventDefault();
    attach([...files, ...images]);
  });
  chooser.addEventListener('change', () => {
    attach([...files, ...(chooser.files ?? [])]);
    chooser.value = '';
  });

  /** @param {string | undefined} engine The one that is in a turn, if any. */
  function setRunning(engine) {
    stopButton.hidden = !engine;
    steerButton.hidden = !engine || engineStatus(engine)?.capabilities.steer === false;
    sendButton.textContent = engine ? 'Queue' : 'Send';
    input.placeholder = engine ? 'Queue the next message, or steer this turn' : 'Ask for something, or /skill';
  }
  setRunning(undefined);

  const choices = [
    picker.engine,
    picker.model,
    picker.models,
    iconButton('image', 'Attach images', () => chooser.click()),
  ];
  const actions = h('div', 'row tight actions', stopButton, steerButton, sendButton);
  const node = h(
    'div',
    'composer',
    picker.problem,
    attached,
    input,
    h('div', 'row tight choices', choices, chooser, actions),
  );
  /** @param {boolean} isOffered */
  function offerEngine(isOffered) {
    picker.engine.hidden = picker.model.hidden = !isOffered;
    if (isOffered) node.prepend(picker.problem);
    else picker.problem.remove();
  }
  return { node, setRunning, offerEngine, giveBack, follow: picker.follow };
}
