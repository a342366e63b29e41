// Skips the waits of a test that has only its own timers to wait for: the next one fires early, and the clocks leap.
//
// Work that we cannot see may make such a test fail, so the command runs the trial again if any does.
'use strict';

/** @import { Scope } from './types' */

const { AsyncResource } = require('node:async_hooks');
const { setTimeout } = require('node:timers');
const { emit, now, onPlan, plan, state, wrap } = require('./session.cjs');

/** How long the loop gets to do anything else before a wait is skipped. */
const QUIET = 2;
const LEAST_SKIP = 4;

/** @type {Map<unknown, { scope: Scope, due: number, fire: () => void }>} */
const timers = new Map();
/** The tests that may be waiting for more than their timers. @type {Set<number>} */
const busy = new Set();
let isLooking = false;
/** Those of the tests' realm, whose timers may be a DOM's. @type {{ set: (args: any[]) => unknown, clear: (timer: unknown) => void }} */
let own;

onPlan(() => {
  timers.clear();
  busy.clear();
  state.skipped = 0;
});

/** Notes work that goes on in real time. If no test is running, it bears on all those of the file. */
function noteWork() {
  state.scope?.tests.forEach((test) => busy.add(test));
}

function look() {
  isLooking = false;
  for (const [timer, { scope }] of timers) if (scope !== state.scope || busy.has(scope.tests[0])) timers.delete(timer);
  if (timers.size === 0) return;
  lookSoon();
  const [timer, { scope, due, fire }] = [...timers].reduce((first, other) => (other[1].due < first[1].due ? other : first));
  const left = due - now() - state.skipped;
  if (left >= LEAST_SKIP) {
    if (state.skipped === 0) emit('skipped', {});
    state.skipped += left;
    scope.started -= left;
  } else if (left > 0 || state.skipped === 0) return;
  timers.delete(timer);
  fire();
}

function lookSoon() {
  if (!isLooking) setTimeout(look, QUIET).unref();
  isLooking = true;
}

/** @param {unknown} timer @param {unknown} delay @param {() => void} fire */
function watch(timer, delay, fire) {
  if (!state.scope?.isTest) return;
  timers.set(timer, { scope: state.scope, due: now() + state.skipped + (Number(delay) || 1), fire: AsyncResource.bind(fire) });
  lookSoon();
}

/** Sets a timeout that may fire early. @param {(args: any[]) => any} set @param {any[]} args */
function timeout(set, [callback, delay, ...values]) {
  const fire = () => {
    timers.delete(timer);
    callback.apply(timer, values);
  };
  const timer = set([fire, delay]);
  watch(timer, delay, () => {
    own.clear(timer);
    fire();
  });
  return timer;
}

/** Makes a promised sleep that may end early. @param {(args: any[]) => Promise<unknown>} sleep @param {any[]} args */
function promised(sleep, args) {
  // It may be cancelled by a signal, or end at a date.
  if (args.length > 2 || typeof args[0] !== 'number') {
    noteWork();
    return sleep(args);
  }
  return new Promise((resolve) => timeout(own.set, [resolve, args[0], args[1]]));
}

/** @param {any} realm */
function install(realm) {
  if (!plan.skipsWaits) return;
  const { clearTimeout: clear, setTimeout: set } = realm;
  own = { set: (args) => set.apply(realm, args), clear: clear.bind(realm) };
  for (const name of ['clearTimeout', 'clearInterval']) {
    wrap(realm, name, (call, args) => {
      timers.delete(args[0]);
      return call(args);
    });
  }
}

module.exports = { install, noteWork, promised, timeout };
