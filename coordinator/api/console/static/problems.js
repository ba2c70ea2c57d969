// Works out what is wrong with the cohort: the worst first, and causes before their effects.

import { count, some } from './format.js';
import { inProgress, troubled, worstFirst } from './model.js';

// A failed rollout left the cohort as it was, so it is news only for a while.
const rolloutNewsFor = 60 * 60 * 1000;

const problem = (tone, title, detail, link) => ({ state: { tone }, title, detail, link });

export function findProblems(cohort) {
  return [
    !cohort.quorum && problem('bad', `${cohort.member_id} has no quorum`,
      'Routes run until they need a lease or a store, but the config cannot change and dead letters wait. The version, rollout and dead letters shown here may be out of date.'),
    cohort.members.map((member) => ofMember(member, cohort)),
    ofRows(cohort.sessions, 'session'),
    ofRows(cohort.routes, 'route'),
    ofRollout(cohort),
    cohort.dead_letters > 0 && problem('warn', count(cohort.dead_letters, 'dead letter'), 'Fix the cause, then redrive.', '#/dead-letters'),
  ].flat(2).filter(Boolean).sort(worstFirst);
}

function ofMember({ id, health, faults = [], problem: silence, state, version }, cohort) {
  if (!health) return [problem('bad', `Member ${id} is unreachable`, silence)];
  const restart = health.config_watch.restart_required;
  const behind = health.running && !inProgress(cohort.rollout) && version < cohort.confirmed_version;
  return [
    health.storage_error && problem('bad', `The disk of ${id} is failing`, health.storage_error),
    health.dead_letter_error && problem('bad', `${id} cannot store dead letters`, health.dead_letter_error),
    !health.running && problem('warn', `Member ${id} is ${state.label}`, faults.join('; ')),
    health.running && faults.length > 0 && problem('warn', `The config of ${id} needs attention`, faults.join('; ')),
    health.running && cohort.quorum && !health.cluster.quorum && problem('warn', `Member ${id} has no quorum`, 'It cannot reach a majority of the members.'),
    behind && problem('warn', `Member ${id} runs version ${version}`, `The cohort has confirmed version ${cohort.confirmed_version}.`),
    restart && problem('warn', `Member ${id} needs a restart`, `These wait for it: ${restart.join(', ')}`),
  ];
}

/** One broker can take a thousand routes down, so those that fail alike are one problem. */
function ofRows(rows, noun) {
  const groups = Map.groupBy(rows.filter(troubled), (row) => JSON.stringify([row.state, row.failingOn]));
  return [...groups.values()].map((group) => {
    const [{ id, state, failingOn }] = group;
    const subject = group.length === 1 ? `${noun[0].toUpperCase()}${noun.slice(1)} ${id} is` : `${count(group.length, noun)} are`;
    const where = failingOn.length > 0 ? ` on ${failingOn.join(', ')}` : '';
    const causes = some([...new Set(group.map((row) => row.error).filter(Boolean))], 1);
    const which = group.length > 1 && some(group.map((row) => row.id));
    return problem(state.tone, `${subject} ${state.label}${where}`, [which, causes].filter(Boolean).join(': '), `#/${noun}s`);
  });
}

function ofRollout({ rollout, time }) {
  const failed = ['reverted', 'aborted'].includes(rollout?.state) && time - Date.parse(rollout.resolved_at) < rolloutNewsFor;
  return failed && problem('warn', `Version ${rollout.generation} was ${rollout.state}`, rollout.reason, `#/rollouts/${rollout.generation}`);
}
