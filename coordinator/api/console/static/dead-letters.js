// The dead-letter queue, a page at a time. The list is audited and is chosen from, so it never changes unasked.

import { get, post } from './api.js';
import { describeDeadLetter } from './dead-letter.js';
import { h, patch } from './dom.js';
import { count, moment, number, visible } from './format.js';
import { ask, bullets, card, empty, failure, field, muted, notice, oneAtATime, table } from './widgets.js';

// The most that one redrive takes.
const pageSize = 100;
const categories = ['rejected', 'retries_exhausted', 'expired', 'filtered', 'unrouted'];

const clip = (text) => visible(text.length > 200 ? `${text.slice(0, 200)}…` : text);

export function deadLettersPage(feed) {
  /** The cursor of each page up to the one shown. */
  let cursors = [''];
  let page, latestLoad = 0;
  const chosen = new Set();
  const route = h('input', { type: 'search', placeholder: 'exact id', onchange: () => load(['']) });
  const category = h('select', { onchange: () => load(['']) }, new Option('any', ''), categories.map((name) => new Option(name)));
  const [outcome, results] = [h('div', { role: 'status', tabindex: -1 }), h('div')];

  async function load(wanted) {
    const thisLoad = ++latestLoad;
    const filter = { route_id: route.value.trim(), category: category.value };
    const loaded = await Promise.all([get('/dlq/messages', { query: { ...filter, limit: pageSize, cursor: wanted.at(-1) } }), get('/dlq', { query: filter })])
      .then(([list, summary]) => ({ ...list, total: summary.count, filtered: Boolean(filter.route_id || filter.category) }), (error) => ({ error }));
    if (thisLoad !== latestLoad) return;
    if (loaded.messages?.length === 0 && wanted.length > 1) return load(wanted.slice(0, -1));
    [page, cursors] = [{ ...loaded, loadedAt: Date.now() }, wanted];
    chosen.clear();
    update();
  }

  /** Runs one of the operator's actions, and shows the notice that it gives, if any. */
  const act = oneAtATime(async (action) => {
    const result = await action().catch(failure);
    if (!result) return;
    feed.refresh();
    await load(cursors);
    patch(outcome, result);
    outcome.focus(); // what had the focus may have left the list
  });

  async function inspect(id) {
    const letter = await get(`/dlq/messages/${encodeURIComponent(id)}`);
    const actions = [{ label: 'Delete…', value: remove }, !letter.truncated && { label: 'Redrive…', kind: 'primary', value: redrive }];
    return (await ask('Dead letter', describeDeadLetter(letter), actions.filter(Boolean), 'Close'))?.([id]);
  }

  async function redrive(ids) {
    const [toRoute, toBinding] = ['route', 'binding'].map((name) => h('input', { name, placeholder: 'its own' }));
    const form = [
      h('p', null, 'Each is sent through its route as that is now, and leaves the queue once it is delivered.'),
      h('div', { class: 'actions' }, field('To route', toRoute), field('To binding', toBinding)),
    ];
    if (!await ask(`Redrive ${count(ids.length, 'dead letter')}?`, form, [{ label: 'Redrive', kind: 'primary' }])) return null;
    patch(outcome, notice('quiet', 'Redriving…'));
    const { redriven, failed, errors = [] } = await post('/dlq/redrive', { ids, route_id: toRoute.value.trim(), binding_id: toBinding.value.trim() });
    const causes = [...Map.groupBy(errors, ({ error }) => error)].map(([error, alike]) => `${alike.length} × ${clip(error)}`);
    return notice(failed > 0 ? 'bad' : 'good', `Redrove ${count(redriven, 'dead letter')}${failed > 0 ? `; ${failed} failed` : ''}.`, bullets(causes));
  }

  async function remove(ids) {
    if (!await ask(`Delete ${count(ids.length, 'dead letter')}?`, h('p', null, 'This cannot be undone.'), [{ label: 'Delete', kind: 'danger' }])) return null;
    const { deleted } = await post('/dlq/delete', { ids });
    return notice('good', `Deleted ${count(deleted, 'dead letter')}.`);
  }

  function checkbox(label, letters) {
    const onclick = ({ target }) => {
      letters.forEach(({ id }) => (target.checked ? chosen.add(id) : chosen.delete(id)));
      update();
    };
    return h('input', { type: 'checkbox', 'aria-label': label, checked: letters.every(({ id }) => chosen.has(id)), onclick });
  }

  function list({ messages, total, has_more: hasMore, next }) {
    // In the list's order, which is the order that a redrive keeps.
    const ids = messages.map(({ id }) => id).filter((id) => chosen.has(id));
    return [
      h('div', { class: 'bar' },
        h('div', { class: 'actions' },
          h('button', { disabled: ids.length === 0, onclick: () => act(() => redrive(ids)) }, 'Redrive selected…'),
          h('button', { disabled: ids.length === 0, onclick: () => act(() => remove(ids)) }, 'Delete selected…')),
        muted(`${number(messages.length)} of ${number(total)}, oldest first, as of ${moment(page.loadedAt)}`)),
      table('Dead letters', [
        { title: checkbox('Select this page', messages), cell: (m) => checkbox(`Select ${m.id}`, [m]) },
        { title: 'Message', cell: (m) => h('button', { onclick: () => act(() => inspect(m.id)) }, 'Inspect') },
        { title: 'Failed', cell: (m) => moment(m.failed_at) },
        { title: 'Route', cell: (m) => m.route_id || muted('none') },
        { title: 'Subject', kind: 'subject', cell: (m) => h('code', null, clip(m.subject)) },
        { title: 'Error', kind: 'prose', cell: (m) => clip(m.last_error || m.reason) },
        { title: 'Bytes', kind: 'number', cell: (m) => number(m.payload_size) },
      ], messages),
      (hasMore || cursors.length > 1) && h('div', { class: 'bar' },
        h('button', { disabled: cursors.length === 1, onclick: () => load(cursors.slice(0, -1)) }, 'Older'),
        muted(`Page ${cursors.length}`),
        h('button', { disabled: !hasMore, onclick: () => load([...cursors, next]) }, 'Newer')),
    ];
  }

  function update() {
    if (!page) patch(results, empty('Loading…'));
    else if (page.error) patch(results, failure(page.error));
    else if (page.messages.length > 0) patch(results, list(page));
    else patch(results, empty(`${page.filtered ? 'No dead letter matches' : 'No dead letters'}, as of ${moment(page.loadedAt)}.`));
  }

  return {
    element: card('Dead letters',
      h('div', { class: 'actions' }, field('Route', route), field('Category', category), h('button', { onclick: () => load(['']) }, 'Refresh')),
      outcome, results),
    enter() {
      patch(outcome);
      load(['']);
    },
    update,
  };
}
