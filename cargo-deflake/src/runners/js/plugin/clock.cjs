// Readings of the time, the moved calendar, and uses of the zone and the locale.
'use strict';

const { aimedAt, count, nap, onPlan, pause, plan, state, touch, watch, wrap } = require('./session.cjs');

/** A test's first reading falls this far short of the boundary that it is to cross. */
const APPROACH = 10;
/** Until then the clock stays this far short of it. */
const LEAD = 3_600_000;

const LOCAL_PARTS = ['FullYear', 'Month', 'Date', 'Hours', 'Minutes'].flatMap((part) => [`get${part}`, `set${part}`]);
const LOCAL_METHODS = [...LOCAL_PARTS, 'getDay', 'getTimezoneOffset', 'toString', 'toDateString', 'toTimeString'];
const FORMATTERS = ['Collator', 'ListFormat', 'NumberFormat', 'PluralRules', 'RelativeTimeFormat'];
/** A date alone is read as UTC, and so is no more local than one that names its zone. */
const ZONED = /^\d{4}(-\d\d){0,2}$|(Z|GMT|UTC|:\d\d(\.\d+)? ?[+-]\d\d:?\d\d)$/;

const trueNow = Date.now;
let [startedAt, offset] = [0, 0];
onPlan(() => {
  startedAt = trueNow();
  offset = plan.clock ? plan.clock.at - (plan.clock.crossing === null ? 0 : LEAD) - startedAt : 0;
});
/** bun fakes the time underneath `Date`, and a time that a test chose must not be moved. */
let isFaked = () => false;

function readCalendar() {
  if (isFaked()) return trueNow();
  touch('clock');
  const { clock } = plan;
  if (clock && clock.crossing !== null && state.scope?.isTest) {
    const remaining = () => clock.at - (trueNow() + offset);
    const nth = count(state.scope, 'calendar') - 1;
    if (nth === 0) offset += Math.max(0, remaining() - APPROACH);
    // The control for a crossing is not on a whole second. It does not wait, so not even the millisecond need change.
    if (nth === clock.crossing && clock.at % 1000 === 0) while (remaining() > 0) nap(remaining());
  }
  return trueNow() + offset + Math.ceil(state.skipped);
}

/** @template T @param {T} reading @returns {T} */
function afterTimerReading(reading) {
  if (isFaked()) return reading;
  touch('timer');
  const scope = aimedAt('reading');
  if (scope && plan.stall) pause(scope, plan.stall.length);
  return reading;
}

/** @param {number[]} time Seconds and nanoseconds. @param {number} nanos */
function later(time, nanos) {
  return Object.assign(time, [time[0] + Math.floor((time[1] + nanos) / 1e9), (time[1] + nanos) % 1e9]);
}

/** Files that were touched during the trial move with the clock. @param {any} stats */
function moveFileTimes(stats) {
  for (const name of offset === 0 ? [] : ['atime', 'mtime', 'ctime', 'birthtime']) {
    const time = stats?.[`${name}Ms`];
    if (typeof time !== 'number' || time < startedAt - 20 || time > trueNow() + 1000) continue;
    const moved = stats[name].getTime() + offset;
    stats[`${name}Ms`] = time + offset;
    stats[name].setTime(moved);
  }
  return stats;
}

/** @param {any} realm */
function installDate(realm) {
  const RealDate = realm.Date;
  const realNow = RealDate.now;
  const reader = { now: realNow };
  wrap(reader, 'now', () => afterTimerReading(readCalendar()));
  wrap(RealDate, 'parse', (call, args) => {
    if (!ZONED.test(String(args[0]))) touch('zone');
    return call(args);
  });
  wrap(realm, 'Date', (call, args, self) => {
    if (args.length > 1 || (typeof args[0] === 'string' && !ZONED.test(args[0]))) touch('zone');
    if (self !== null) return new RealDate(readCalendar()).toString();
    return call(args.length === 0 ? [readCalendar()] : args);
  });
  // The framework keeps the real `Date`, so its own readings are neither counted nor moved.
  const moved = new Proxy(realm.Date, {
    get: (date, name) => (name === 'now' && date.now === realNow ? reader.now : date[name]),
    construct: (date, args, target) => Reflect.construct(date, args, target === realm.Date ? date : target),
  });
  realm.Date = RealDate.prototype.constructor = moved;
  watch(RealDate.prototype, LOCAL_METHODS, 'zone');
  /** Vitest puts back the `Date` that it saw first when a test is done with `setSystemTime`. */
  return () => {
    if (realm.Date === RealDate) realm.Date = moved;
  };
}

/** Watches a function whose argument `at` is a locale. bun does not take one from the environment, so it is passed. @param {any} owner @param {string} name */
function wrapLocalised(owner, name, at = 0, isOfDates = false) {
  wrap(owner, name, (call, args) => {
    if (isOfDates && !args[at + 1]?.timeZone) touch('zone');
    if (args[at] !== undefined) return call(args);
    touch('locale');
    return call(plan.locale ? Object.assign([...args], { [at]: plan.locale }) : args);
  });
}

/** Returns a function to call before each test. @param {any} realm @param {() => boolean} [fakesTime] */
function install(realm, fakesTime) {
  isFaked = fakesTime ?? isFaked;
  const skippedNanos = () => Math.ceil(state.skipped * 1e6);
  wrap(realm.process?.hrtime, 'bigint', (call, args) => afterTimerReading(call(args) + BigInt(skippedNanos())));
  wrap(realm.process, 'hrtime', (call, args) => afterTimerReading(later(call(args), skippedNanos())));
  wrap(realm.performance, 'now', (call, args) => afterTimerReading(call(args) + state.skipped));
  wrap(realm.Bun, 'nanoseconds', (call, args) => afterTimerReading(call(args) + skippedNanos()));
  for (const name of ['toLocaleString', 'toLocaleDateString', 'toLocaleTimeString']) {
    wrapLocalised(realm.Date.prototype, name, 0, true);
  }
  wrapLocalised(realm.Intl, 'DateTimeFormat', 0, true);
  for (const name of FORMATTERS) wrapLocalised(realm.Intl, name);
  wrapLocalised(realm.Number.prototype, 'toLocaleString');
  wrapLocalised(realm.String.prototype, 'toLocaleUpperCase');
  wrapLocalised(realm.String.prototype, 'toLocaleLowerCase');
  wrapLocalised(realm.String.prototype, 'localeCompare', 1);
  return installDate(realm);
}

module.exports = { install, moveFileTimes };
