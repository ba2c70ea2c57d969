// The history of rollouts, with one of them and its changes in full.

import { get } from './api.js';
import { h, patch } from './dom.js';
import { moment } from './format.js';
import { inProgress } from './model.js';
import { diff, planAndApply } from './plan.js';
import { rolloutBadge, rolloutCard, succeeded } from './rollout-card.js';
import { card, empty, failure, oneAtATime, table, tell } from './widgets.js';

/** Holds one GET's {value} or {error}. It is fetched again when its tag changes, or after a later poll if it may yet work. */
function resource(feed, onLoad) {
  let held = {};
  return (path, tag) => {
    const worthRetrying = held.error && held.error.status !== 404 && held.asOf !== feed.cohort;
    if (held.path !== path || held.tag !== tag || worthRetrying) {
      const next = { path, tag, asOf: feed.cohort, value: held.path === path ? held.value : undefined };
      held = next;
      get(path).then((value) => { next.value = value; }, (error) => { next.error = error; }).then(onLoad);
    }
    return held;
  };
}

export function rolloutsPage(feed) {
  const [alert, selected, history] = [h('div'), h('div', { id: 'rollout' }), h('div')];
  const [readHistory, readChanges] = [resource(feed, render), resource(feed, render)];
  let wanted = 0;

  const rollBack = oneAtATime((version) => planAndApply(feed, {
    title: `Roll back to version ${version}`, path: '/config/rollback', content: { version }, baseVersion: feed.cohort.confirmed_version,
  }).catch((error) => tell('The rollback failed', failure(error))));

  function render() {
    const { rollout: latest, confirmed_version: confirmed } = feed.cohort;
    const { value, error } = readHistory('/rollouts', `${latest?.generation} ${inProgress(latest)}`);
    const earlier = (value?.rollouts ?? []).filter((r) => !latest || r.generation < latest.generation);
    const rollouts = latest ? [latest, ...earlier] : earlier;
    const shown = wanted ? rollouts.find((r) => r.generation === wanted) : rollouts[0];
    patch(alert, error && failure(error));
    patch(selected, shown ? [rolloutCard(shown, feed), changesCard(shown, confirmed)] : value && empty('This member does not know that rollout.'));
    patch(history, card('History', null, table('History', [
      {
        title: 'Version', kind: 'name',
        cell: (r) => [
          h('a', { href: `#/rollouts/${r.generation}`, 'aria-current': r === shown && 'true' }, `Version ${r.generation}`),
          r.generation === confirmed && [' ', h('span', { class: 'tag' }, 'current')],
        ],
      },
      { title: 'State', cell: rolloutBadge },
      { title: 'Posted by', cell: (r) => r.posted_by },
      { title: 'When', cell: (r) => moment(r.proposed_at) },
      { title: 'Reason', kind: 'prose', cell: (r) => r.reason },
    ], rollouts, (r) => r.generation)));
  }

  function changesCard(rollout, confirmed) {
    const { value, error } = readChanges(`/rollouts/${rollout.generation}/changes`);
    const restorable = succeeded(rollout) && rollout.generation !== confirmed;
    return card(value?.base_version ? `Changes from version ${value.base_version}` : 'Changes',
      restorable && h('button', { onclick: () => rollBack(rollout.generation) }, `Roll back to version ${rollout.generation}`),
      value ? diff(value.changes) : empty(error?.message ?? 'Loading…'));
  }

  return {
    element: h('div', null, alert, selected, history),
    update(generation) {
      wanted = Number(generation);
      render();
    },
  };
}
