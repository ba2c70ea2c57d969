// The first page: what is wrong, and then the cohort in brief.

import { h, patch } from './dom.js';
import { count, number, rate } from './format.js';
import { inProgress, troubled } from './model.js';
import { findProblems } from './problems.js';
import { rolloutCard } from './rollout-card.js';
import { memberTable, routeTable } from './tables.js';
import { badge, card, empty, muted } from './widgets.js';

const routesShown = 8;

export function overviewPage(feed) {
  const [problems, rollout, rest] = [h('div', { id: 'problems' }), h('div'), h('div')];
  return {
    element: h('div', null, problems, rollout, rest),
    update() {
      const { cohort } = feed;
      patch(problems, problemList(findProblems(cohort), feed.stale));
      patch(rollout, inProgress(cohort.rollout) && rolloutCard(cohort.rollout, feed));
      patch(rest,
        figures(cohort),
        card('Members', null, memberTable(cohort)),
        card('Routes', cohort.routes.length > routesShown && h('a', { href: '#/routes' }, `All ${number(cohort.routes.length)}`),
          cohort.routes.length > 0 ? routeTable(cohort.routes.slice(0, routesShown), cohort) : empty('No member reports a route.')));
    },
  };
}

function problemList(problems, stale) {
  if (problems.length === 0) {
    return h('section', { class: `card verdict ${stale ? 'quiet' : 'good'}` }, h('h2', null, stale ? 'State unknown' : 'No problems'));
  }
  return h('section', { class: `card verdict ${problems[0].state.tone}` },
    h('h2', null, count(problems.length, 'problem')),
    h('ul', { class: 'problems' }, problems.map(({ state: { tone }, title, detail, link }) => h('li', null,
      badge({ tone, label: tone === 'bad' ? 'critical' : 'warning' }),
      h('div', null, h(link ? 'a' : 'strong', { href: link }, title), ' ', muted(detail))))));
}

function figures(cohort) {
  const share = (rows, sound) => `${number(rows.filter(sound).length)} of ${number(rows.length)}`;
  return h('dl', { class: 'figures' }, [
    ['Members up', share(cohort.members, (member) => member.health?.running)],
    ['Sessions healthy', share(cohort.sessions, (session) => !troubled(session))],
    ['Routes healthy', share(cohort.routes, (route) => !troubled(route))],
    ['Delivered a second', cohort.rated ? rate(cohort.delivering) : '–'],
    ['Dead letters', number(cohort.dead_letters)],
    ['Confirmed version', cohort.confirmed_version || '–'],
  ].map(([label, value]) => h('div', { class: 'card' }, h('dt', null, label), h('dd', null, value))));
}
