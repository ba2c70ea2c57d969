// The tables of members, routes and sessions.

import { h } from './dom.js';
import { duration, number, rate, some } from './format.js';
import { troubled } from './model.js';
import { badge, muted, table } from './widgets.js';

const stateColumn = { title: 'State', cell: (row) => badge(row.state) };
const errorColumn = { title: 'Last error', kind: 'prose', cell: (row) => h('span', { class: troubled(row) ? row.state.tone : 'muted' }, row.error) };
const counter = (title, pick) => ({ title, kind: 'number', cell: (row) => (pick(row) ? number(pick(row)) : muted('0')) });
const gauge = (title, pick, cohort) => ({ title, kind: 'number', cell: (row) => (pick(row) ? rate(pick(row)) : muted(cohort.rated ? '0' : '–')) });
const where = (ids, cohort) => (ids.length > 1 && ids.length === cohort.members.length ? 'all' : ids.join(', '));

export const memberTable = (cohort) => table('Members', [
  { title: 'Member', kind: 'name', cell: (m) => [m.id, m.id === cohort.coordinator && [' ', h('span', { class: 'tag' }, 'coordinator')]] },
  stateColumn,
  { title: 'Peer address', cell: (m) => muted(m.address) },
  { title: 'Version', kind: 'number', cell: (m) => m.version },
  { title: 'Out/s', kind: 'number', cell: (m) => m.health && cohort.rated && rate(m.delivering) },
  { title: 'Owns', kind: 'prose', cell: (m) => some(m.owns, 5) || muted('–') },
], cohort.members);

export const routeTable = (routes, cohort) => table('Routes', [
  { title: 'Route', kind: 'name', cell: (r) => [r.id, r.mode === 'shared_outbox' && [' ', h('span', { class: 'tag' }, 'outbox')]] },
  stateColumn,
  { title: 'Runs on', cell: (r) => where(r.on, cohort) },
  gauge('In/s', (r) => r.receiving, cohort),
  gauge('Out/s', (r) => r.delivering, cohort),
  counter('Backlog', (r) => r.inFlight + r.outbox),
  counter('Delivered', (r) => r.delivered),
  counter('Dead-lettered', (r) => r.deadLettered),
  counter('Dropped', (r) => r.dropped),
  errorColumn,
], routes);

export const sessionTable = (sessions, cohort) => table('Sessions', [
  { title: 'Session', kind: 'name', cell: (s) => s.id },
  stateColumn,
  { title: 'Owner', cell: (s) => (s.exclusive ? s.owner || 'none' : muted('not exclusive')) },
  { title: 'Connected on', cell: (s) => where(s.on, cohort) },
  { title: 'Subscribed', kind: 'number', cell: (s) => s.wanted > 0 && `${number(s.subscribed)} of ${number(s.wanted)}` },
  counter('Unacked', (s) => s.unsettled),
  { title: 'Oldest', kind: 'number', cell: (s) => s.unsettled > 0 && duration(s.oldestUnsettled) },
  counter('Connects', (s) => s.connects),
  errorColumn,
], sessions);
