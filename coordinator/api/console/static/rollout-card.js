// One rollout, member by member.

import { post } from './api.js';
import { h } from './dom.js';
import { duration, moment, some } from './format.js';
import { inProgress } from './model.js';
import { ask, badge, card, failure, muted, notice, oneAtATime, table, tell } from './widgets.js';

export const succeeded = (rollout) => !inProgress(rollout) && ['confirmed', 'committed'].includes(rollout.state);

export function rolloutBadge(rollout) {
  if (inProgress(rollout)) return badge({ tone: 'busy', label: rollout.confirm_pending ? 'on trial' : rollout.state });
  return badge({ tone: succeeded(rollout) ? 'good' : 'warn', label: rollout.state });
}

export function rolloutCard(rollout, feed) {
  const open = inProgress(rollout);
  const verb = rollout.confirm_pending ? 'Revert' : 'Abort';
  return card(
    [`Version ${rollout.generation} `, rolloutBadge(rollout), ' ', muted(`by ${rollout.posted_by}, ${moment(rollout.proposed_at)}`)],
    open && h('button', { class: 'danger', onclick: () => revert(rollout.generation, verb, feed) }, `${verb} now`),
    open && countdown(rollout, feed.now),
    rollout.reason && notice('warn', rollout.reason),
    succeeded(rollout) && rollout.unproven && notice('quiet', `Routes that had no message during the trial, and so are unproven: ${some(rollout.unproven, 10)}`),
    rollout.epoch.length > 0 && table(`Members in rollout ${rollout.generation}`, [
      { title: 'Member', kind: 'name', cell: (id) => id },
      { title: 'Step', cell: (id) => badge(step(rollout, id)) },
      { title: open && 'Waiting because', kind: 'prose', cell: (id) => open && rollout.waiting?.find((wait) => wait.member === id)?.reason },
    ], rollout.epoch, (id) => id));
}

function step(rollout, id) {
  const open = inProgress(rollout);
  if (rollout.nacked.includes(id)) return { tone: 'bad', label: 'cannot build it' };
  if (rollout.converged.includes(id)) return { tone: 'good', label: 'converged' };
  if (rollout.confirm_pending) return { tone: 'busy', label: 'trying it' };
  if (rollout.state === 'reverted') return { tone: 'warn', label: 'did not converge' };
  if (rollout.acked.includes(id) || succeeded(rollout)) return { tone: 'good', label: 'built' };
  return open ? { tone: 'busy', label: 'building' } : { tone: 'quiet', label: 'no vote' };
}

function countdown(rollout, now) {
  const deadline = Date.parse(rollout.deadline);
  const whole = deadline - Date.parse(rollout.confirm_pending ? rollout.committed_at : rollout.proposed_at);
  const left = Math.max(0, deadline - now);
  const [outcome, condition] = rollout.confirm_pending ? ['Reverts', 'converges'] : ['Aborts', 'builds it'];
  return h('div', { class: 'countdown' },
    h('span', { role: 'timer' }, left > 0 ? [h('strong', null, `${outcome} in ${duration(left)}`), ` unless every member ${condition}`] : 'Time is up; waiting for the outcome'),
    h('progress', { max: whole, value: left, 'aria-label': 'Time left' }));
}

const revert = oneAtATime(async (generation, verb, feed) => {
  const effect = h('p', null, `Every member will run version ${feed.cohort.confirmed_version}.`);
  if (!await ask(`${verb} version ${generation}?`, effect, [{ label: verb, kind: 'danger' }])) return;
  await post(`/rollouts/${generation}/revert`).catch((error) => tell(`${verb} failed`, failure(error)));
  feed.refresh();
});
