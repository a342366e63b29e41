// Late timers and slow background work.
//
// A runtime never fires a timer after one that was due later, so a timer is made late by blocking the whole event loop,
// as a busy machine does. Work that leaves the event loop (file calls, workers, children) plays the part of threads.
'use strict';

const { aimedAt, count, now, pause, plan, state, touch, wrap } = require('./session.cjs');
const idle = require('./idle.cjs');
const { createHash } = require('node:crypto');
const { setImmediate, setTimeout } = require('node:timers');

const LEAST_NAP = 15;

let isFaked = () => false;
const maySkip = () => plan.skipsWaits && !isFaked();

/** Notes a timer. Returns what to do just before it fires, if the trial aims at it. @param {unknown} delay */
function timerSet(delay) {
  const { scope } = state;
  const { stall } = plan;
  const length = Math.min(Math.max(Number(delay) || 1, 1), 2 ** 31);
  if (!scope || isFaked()) return undefined;
  touch('sleep', '', length);
  if (stall?.point === 'outlast' && length === stall.which && scope.holdUntil < now()) {
    const allowed = Math.min(stall.length, plan.maxStall - scope.stalled);
    scope.stalled += allowed;
    scope.holdUntil = now() + allowed;
  }
  return stall && aimedAt('wait') ? () => pause(scope, stall.length) : undefined;
}

/**
 * Notes the start of background work. If the trial slows it, gives a function that calls back when it may go on.
 * @returns {((resume: () => void) => void) | undefined}
 */
function workStarted() {
  const { scope } = state;
  const { stall } = plan;
  idle.noteWork();
  if (!scope?.isTest) return undefined;
  touch('thread');
  if (plan.naps?.mode === 'seeded' && !isFaked()) return seededDelay(scope, plan.naps.value);
  if (!stall || isFaked()) return undefined;
  if (stall.point === 'outlast') {
    // The sleep that is to be outlasted mostly begins just after the work does.
    return (resume) => setImmediate(() => (scope.holdUntil > now() ? setTimeout(resume, scope.holdUntil - now()) : resume()));
  }
  if (stall.point === 'thread' && stall.which === 0 && count(scope, 'work') === 1) {
    queueMicrotask(() => pause(scope, stall.length));
  }
  return aimedAt('thread', 1) ? (resume) => setTimeout(resume, stall.length) : undefined;
}

/**
 * Makes about a third of all background work late, so that concurrent tests pass each other.
 * @param {import('./types').Scope} scope @param {number} seed @returns {((resume: () => void) => void) | undefined}
 */
function seededDelay(scope, seed) {
  const [lot, size] = createHash('sha256').update(`${seed} ${scope.seed} ${count(scope, 'nap')}`).digest();
  const length = Math.min(LEAST_NAP + (size % 16), plan.maxStall - scope.stalled);
  if (lot % 3 !== 0 || length <= 0) return undefined;
  scope.stalled += length;
  return (resume) => setTimeout(resume, length);
}

/** @param {any} owner @param {string} name */
function wrapCallbackTimer(owner, name) {
  wrap(owner, name, (call, [callback, ...rest]) => {
    let late = typeof callback === 'function' ? timerSet(rest[0]) : undefined;
    /** @this {unknown} @param {unknown[]} args */
    function fire(...args) {
      late?.();
      late = undefined;
      return callback.apply(this, args);
    }
    if (name === 'setInterval') idle.noteWork();
    const args = [late ? fire : callback, ...rest];
    const timer = name === 'setTimeout' && typeof callback === 'function' && maySkip() ? idle.timeout(call, args) : call(args);
    state.opened?.add(timer);
    return timer;
  });
}

/** @param {any} owner @param {string} name */
function wrapSleep(owner, name) {
  wrap(owner, name, (call, args) => {
    const late = timerSet(args[0]);
    const sleep = maySkip() ? idle.promised(call, args) : call(args);
    return late ? sleep.finally(late) : sleep;
  });
}

/** @param {any} realm @param {() => boolean} [fakesTime] */
function install(realm, fakesTime) {
  isFaked = fakesTime ?? isFaked;
  idle.install(realm);
  wrapCallbackTimer(realm, 'setTimeout');
  wrapCallbackTimer(realm, 'setInterval');
  wrapSleep(require('node:timers/promises'), 'setTimeout');
  wrapSleep(realm.Bun, 'sleep');
  // It has no callback to make late, but background work can outlast it.
  wrap(realm.AbortSignal, 'timeout', (call, args) => {
    timerSet(args[0]);
    idle.noteWork();
    return call(args);
  });
}

module.exports = { install, workStarted };
