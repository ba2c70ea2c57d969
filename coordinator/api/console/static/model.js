// Turns what each member says of itself into one row for each member, session and route.

const tones = ['bad', 'warn', 'good', 'quiet'];
// Over less time, a rate would show the jitter of polling.
const shortestRateSpan = 1500;

const state = (tone, label) => ({ tone, label });
const sum = (items, pick) => items.reduce((total, item) => total + (pick(item) ?? 0), 0);
const names = (reports) => reports.map((report) => report.member);
const firstError = (reports) => reports.find((report) => report.last_error)?.last_error ?? '';

/** Orders by the tone of the state. Sorting is stable, so equals keep the config's order. */
export const worstFirst = (a, b) => tones.indexOf(a.state.tone) - tones.indexOf(b.state.tone);

export const troubled = (row) => row.state.tone === 'bad' || row.state.tone === 'warn';

export const inProgress = (rollout) => ['proposed', 'staging'].includes(rollout?.state) || Boolean(rollout?.confirm_pending);

/** Summarizes a reply of GET /cohort. The previous summary, if any, gives the rates. */
export function summarize(reply, previous) {
  const time = Date.parse(reply.time);
  const reports = gather(reply.members, 'routes', 'id');
  const sample = measure(time, reports, previous?.sample);
  const routes = [...reports].map(([id, ofRoute]) => route(id, ofRoute, sample.rates.get(id))).sort(worstFirst);
  const sessions = [...gather(reply.members, 'sessions', 'session_id')].map(([id, ofSession]) => session(id, ofSession)).sort(worstFirst);
  const members = reply.members.map((report) => member(report, routes));
  return { ...reply, time, sample, routes, sessions, members, rated: sample.rates.size > 0, delivering: sum(routes, (r) => r.delivering) };
}

/** Maps each id in one of the health lists to what every member reports of it. */
function gather(members, list, idField) {
  const reports = members.flatMap(({ id, health }) => (health?.[list] ?? []).map((item) => ({ ...item, member: id, running: health.running })));
  return Map.groupBy(reports, (report) => report[idField]);
}

/** Rates are taken member by member, so that one that leaves, returns or restarts makes no spike. */
function measure(time, reports, last) {
  const span = last ? time - last.time : 0;
  if (span > 0 && span < shortestRateSpan) return last;
  const rates = new Map();
  for (const [id, ofRoute] of span > 0 ? reports : []) {
    rates.set(id, ofRoute.map((now) => {
      const before = last.reports.get(id)?.find((report) => report.member === now.member) ?? now;
      const per = (counter) => Math.max(0, now[counter] - before[counter]) * 1000 / span;
      return { member: now.member, received: per('received'), delivered: per('delivered'), deadLettered: per('dead_lettered'), dropped: per('dropped') };
    }));
  }
  return { time, reports, rates };
}

function route(id, reports, rates = []) {
  const active = reports.filter((report) => report.running && !report.standby);
  const failing = active.filter((report) => !report.ready);
  return {
    id,
    rates,
    state: routeState(active, failing, rates),
    mode: reports[0].delivery_mode,
    on: names(active),
    failingOn: names(failing),
    receiving: sum(rates, (r) => r.received),
    delivering: sum(rates, (r) => r.delivered),
    inFlight: sum(reports, (r) => r.in_flight),
    // Every member reports the whole cohort's outbox.
    outbox: Math.max(...reports.map((r) => r.backlog ?? 0)),
    delivered: sum(reports, (r) => r.delivered),
    deadLettered: sum(reports, (r) => r.dead_lettered),
    dropped: sum(reports, (r) => r.dropped),
    error: firstError([...failing, ...active, ...reports]),
  };
}

function routeState(active, failing, rates) {
  if (active.length === 0) return state('bad', 'not running');
  if (active.some((report) => report.route_dead)) return state('bad', 'stalled');
  // A route that is not ready can still deliver, as when a trial's old destination serves until the new one is up.
  if (failing.length === active.length && !rates.some((r) => r.delivered > 0)) return state('bad', 'down');
  if (failing.length > 0) return state('warn', 'degraded');
  if (rates.some((r) => r.deadLettered > 0)) return state('warn', 'dead-lettering');
  if (rates.some((r) => r.dropped > 0)) return state('warn', 'dropping');
  return state('good', 'ready');
}

function session(id, reports) {
  const exclusive = reports.some((report) => report.exclusive);
  const active = reports.filter((report) => report.running && (report.has_lease || !report.exclusive));
  const failing = active.filter((report) => !report.ready || report.memory_full);
  return {
    id,
    exclusive,
    state: sessionState(exclusive, active, failing),
    // The others may name an owner that does not answer.
    owner: exclusive ? active[0]?.member ?? reports.find((report) => report.owner)?.owner ?? '' : '',
    on: names(active.filter((report) => report.connected)),
    failingOn: names(failing),
    subscribed: sum(active, (s) => s.subscriptions_active),
    wanted: sum(active, (s) => s.subscriptions_wanted),
    unsettled: sum(reports, (s) => s.unsettled_count),
    oldestUnsettled: Math.max(...reports.map((s) => s.oldest_unsettled_age_ms)),
    connects: sum(reports, (s) => s.connects),
    error: firstError([...failing, ...active]),
  };
}

function sessionState(exclusive, active, failing) {
  if (active.length === 0) return state('bad', exclusive ? 'without an owner' : 'not running');
  if (failing.length === 0) return state('good', 'connected');
  const tone = failing.length === active.length ? 'bad' : 'warn';
  if (failing.some((report) => !report.connected)) return state(tone, 'disconnected');
  return failing.some((report) => !report.ready) ? state(tone, 'not subscribed') : state('warn', 'at its memory limit');
}

function member(report, routes) {
  return {
    ...report,
    state: memberState(report.health),
    version: report.health?.config_watch.running_version,
    owns: [
      ...report.health?.sessions.filter((s) => s.exclusive && s.has_lease).map((s) => s.session_id) ?? [],
      ...report.health?.cluster.adopted?.map((id) => `the sessions of ${id}`) ?? [],
    ],
    delivering: sum(routes, (r) => r.rates.find((rate) => rate.member === report.id)?.delivered),
  };
}

function memberState(health) {
  if (!health) return state('bad', 'unreachable');
  if (health.storage_error) return state('bad', 'disk failing');
  if (health.draining) return state('warn', 'draining');
  if (!health.running) return state('warn', health.healthy ? 'stopped' : 'not running');
  if (health.empty) return state('quiet', 'no routes');
  if (health.role === 'standby' && health.level === 'subscribed') return state('quiet', 'standby');
  return health.level === 'full' ? state('good', 'healthy') : state('warn', 'degraded');
}
