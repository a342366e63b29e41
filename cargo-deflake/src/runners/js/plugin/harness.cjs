// What every framework's plugin calls: as a file loads, and around each test.
'use strict';

/** @import { Wanted } from './types' */

const { syncBuiltinESMExports } = require('node:module');
const session = require('./session.cjs');
const pair = require('./pair.cjs');
const changes = require('./changes.cjs');
const clock = require('./clock.cjs');
const entropy = require('./entropy.cjs');
const files = require('./files.cjs');
const outside = require('./outside.cjs');
const timers = require('./timers.cjs');

/** @type {WeakSet<object>} */
const realms = new WeakSet();
let restoreClock = () => {};
/** @type {any} */
let testRealm;
/** @type {{ index: number, body: unknown, before: import('./changes.cjs').Snapshot } | undefined} */
let watched;

/**
 * Call it once the framework has taken the timers that it needs for itself, and before a test can fake them.
 * @param {any} realm The tests' global object. @param {() => boolean} [fakesTime] Whether the runtime is faking time.
 */
function install(realm, fakesTime) {
  if (session.plan.bare || realms.has(realm)) return;
  realms.add(realm);
  [testRealm, watched] = [realm, undefined];
  restoreClock = clock.install(realm, fakesTime);
  timers.install(realm, fakesTime);
  entropy.install(realm);
  files.install(realm);
  outside.install(realm);
  syncBuiltinESMExports();
}

/** @param {Wanted} test @param {unknown} [body] Its function. */
function start(test, body) {
  restoreClock();
  if (session.plan.locate) unobserved(() => watchState(test, body));
  pair.meet(test.index);
  session.start(test);
}

/** @param {Wanted} test @param {string} [status] @param {unknown[]} [errors] */
function finish(test, status, errors = []) {
  session.finish(test, status, unobserved(() => describe(errors)));
  pair.part(test.index);
}

/** @template T @param {() => T} work */
function unobserved(work) {
  session.state.isBusy = true;
  try {
    return work();
  } finally {
    session.state.isBusy = false;
  }
}

/** Reports what the last test changed. By now its hooks have run, and the framework has restored its mocks. @param {Wanted} test @param {unknown} body */
function watchState(test, body) {
  try {
    if (watched) {
      for (const change of changes.between(watched.before, changes.snapshot(testRealm, watched.body))) {
        session.emit('changed', { test: watched.index, ...change });
      }
    }
    watched = { index: test.index, body, before: changes.snapshot(testRealm, body) };
  } catch {
    // An object that cannot be read must not fail the test.
    watched = undefined;
  }
}

/** @param {any[]} errors */
function describe(errors) {
  const one = (/** @type {any} */ error) => {
    if (typeof error?.message !== 'string') return `thrown: ${require('node:util').inspect(error)}`;
    const frames = String(error.stack ?? '').split('\n').filter((line) => /^\s+at /.test(line));
    const name = error.name && error.name !== 'Error' && !error.matcherResult ? `${error.name}: ` : '';
    const cause = typeof error.cause?.message === 'string' ? `caused by: ${error.cause.message}` : '';
    return [`${name}${error.message}`, error.diff, ...frames, cause].filter(Boolean).join('\n');
  };
  return Buffer.from(errors.map(one).join('\n\n')).toString();
}

module.exports = { describe, finish, install, start, unobserved };
