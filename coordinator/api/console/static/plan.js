// Shows what a change would do, and applies it once the operator agrees.

import { post } from './api.js';
import { h } from './dom.js';
import { visible } from './format.js';
import { ask, badge, bullets, empty, muted, notice, table, tell } from './widgets.js';

const changesShown = 2000;
const signs = { added: '+', removed: '−', changed: '~' };

/** Lists changes under the session, route or block that each belongs to. */
export function diff(changes) {
  if (!changes?.length) return empty('No changes.');
  const groups = Map.groupBy(changes.slice(0, changesShown), ({ path }) => path.match(/^\w+(\[.*?\](?=\.|$))?|/)[0]);
  return h('div', { class: 'diff' },
    [...groups].map(([group, entries]) => [
      entries[0].path !== group && h('div', { class: 'group' }, group),
      entries.map((change) => line(change, group)),
    ]),
    changes.length > changesShown && muted(`and ${changes.length - changesShown} more`));
}

function line({ kind, path, before = '', after = '' }, group) {
  const whole = path === group;
  const values = before === after
    ? kind === 'changed' && muted('changed')
    : [before && h('del', null, visible(before)), before && after && ' → ', after && h('ins', null, visible(after))];
  return h('div', { class: `${kind} ${whole ? 'group' : 'entry'}` },
    h('span', { class: 'sign', role: 'img', 'aria-label': kind }, signs[kind]), ' ',
    whole ? path : path.slice(group.length).replace(/^\./, ''), values && ': ', values);
}

function describe({ plan, warnings = [] }) {
  const replacements = plan.replacements.map((r) => `${r.class}${r.path ? ` (${r.path})` : ''}`);
  const connections = plan.connections.map((c) => `${c.session} ${c.effect}`);
  return [
    plan.class === 'replacement'
      ? notice('warn', h('strong', null, 'This needs a replacement. '), 'It is not an ordinary live change, because of:', bullets(replacements))
      : notice('quiet', 'This is a live change.'),
    warnings.map((warning) => notice('warn', warning)),
    h('h3', null, 'Changes'), diff(plan.changes),
    h('h3', null, 'Connections'), bullets(connections) || h('p', null, 'All stay up.'),
    h('h3', null, 'Members'), table('Members in the plan', [
      { title: 'Member', kind: 'name', cell: (m) => m.member },
      { title: 'Check', cell: (m) => badge(m.buildable ? { tone: 'good', label: 'can build it' } : { tone: 'bad', label: 'cannot build it' }) },
      { title: plan.members.some((m) => m.problem) && 'Problem', kind: 'prose', cell: (m) => m.problem },
    ], plan.members, (m) => m.member),
  ];
}

/**
 * Plans a post, asks, and makes that same post, provided that the confirmed version is still baseVersion.
 * It gives the generation that started, if one did, and throws a refusal.
 */
export async function planAndApply(feed, { title, path, content, baseVersion }) {
  const headers = { 'If-Match': String(baseVersion) };
  const planned = await post(path, content, { headers, query: { dry_run: true } });
  if (planned.plan.blocked) {
    await tell(title, [notice('bad', `This cannot be applied now: ${planned.plan.blocked}`), describe(planned)]);
    return undefined;
  }
  if (planned.state === 'unchanged') {
    await tell(title, h('p', null, `Nothing to apply: it means the same as version ${planned.config_version}.`));
    return undefined;
  }
  if (!planned.plan.members.every((member) => member.buildable)) {
    await tell(title, [notice('bad', 'This cannot be applied until every member can build it.'), describe(planned)]);
    return undefined;
  }
  const replace = planned.plan.class === 'replacement';
  if (!await ask(title, describe(planned), [replace ? { label: 'Replace', kind: 'danger' } : { label: 'Apply', kind: 'primary' }])) return undefined;
  const { generation } = await post(path, content, { headers, query: { replace } });
  location.hash = `#/rollouts/${generation ?? ''}`;
  feed.refresh();
  return generation;
}
