// Edits the config. A draft outlives a change of page, a refusal and a revert.

import { getDocument } from './api.js';
import { h, patch } from './dom.js';
import { planAndApply } from './plan.js';
import { ask, card, failure, muted, notice, oneAtATime } from './widgets.js';

export function editorPage(feed) {
  /** The document that the draft started from, and the last draft that started a rollout; each is {version, text}. */
  let base, applied;
  /** The version that was last fetched unasked, so that a failure is not repeated on every poll. */
  let fetchedFor;
  const text = h('textarea', { 'aria-label': 'Config, as YAML', spellcheck: 'false', autocapitalize: 'off', wrap: 'off', oninput: update, onscroll: followScroll });
  const lineNumbers = h('pre', { 'aria-hidden': 'true' });
  const [heading, outdated, outcome] = [h('span'), h('div'), h('div', { role: 'alert' })];

  const edited = () => text.value !== (base?.text ?? '');
  const adopted = () => text.value === applied?.text && applied.version === feed.cohort.confirmed_version;
  const unsaved = () => edited() && !adopted();

  function followScroll() {
    lineNumbers.scrollTop = text.scrollTop;
  }

  async function load() {
    const draft = text.value;
    try {
      const loaded = await getDocument();
      if (text.value !== draft) return; // the operator typed meanwhile
      text.value = loaded.text;
      base = { version: loaded.version, text: text.value };
      patch(outcome);
      update();
    } catch (error) {
      patch(outcome, failure(error));
    }
  }

  const reload = oneAtATime(async () => {
    const warning = h('p', null, 'The editor will show the confirmed config again.');
    if (!unsaved() || await ask('Discard your edits?', warning, [{ label: 'Discard', kind: 'danger' }])) await load();
  });

  const plan = oneAtATime(async () => {
    if (!base) return;
    const draft = text.value;
    patch(outcome);
    try {
      const version = await planAndApply(feed, { title: `Plan against version ${base.version}`, path: '/config', content: draft, baseVersion: base.version });
      if (version) applied = { version, text: draft };
    } catch (error) {
      patch(outcome, failure(error));
    }
  });

  function update() {
    const confirmed = feed.cohort.confirmed_version;
    const behind = !base || base.version < confirmed;
    if (behind && !unsaved() && fetchedFor !== confirmed) {
      fetchedFor = confirmed;
      load();
    }
    text.readOnly = !base;
    patch(heading, 'Config ', base && muted(`version ${base.version}${edited() ? ', edited' : ''}`));
    patch(outdated, base && behind && unsaved() && notice('warn',
      `Version ${confirmed} was confirmed after you began, so this draft would be refused. Copy your edits, and reload.`));
    patch(lineNumbers, text.value.split('\n').map((_, i) => i + 1).join('\n'));
    followScroll();
  }

  addEventListener('beforeunload', (event) => {
    if (unsaved()) event.preventDefault();
  });

  return {
    element: card(heading,
      h('div', { class: 'actions' }, h('button', { onclick: reload }, 'Reload'), h('button', { class: 'primary', onclick: plan }, 'Plan…')),
      outdated, outcome,
      h('div', { class: 'editor' }, lineNumbers, text),
      h('p', { class: 'muted' }, 'Nothing changes until you have seen the plan. [REDACTED] keeps the stored secret.')),
    update,
  };
}
