// The plan of this process, the test that is running, and the channel back to the command.
'use strict';

/** @import { Plan, PlannedFile, Scope, Wanted, Wrapper } from './types' */

const fs = require('node:fs');
const path = require('node:path');

// Taken now, before a test can mock them.
const { closeSync, openSync, readFileSync, writeSync } = fs;
const { stringify } = JSON;
const { performance } = require('node:perf_hooks');
const now = performance.now.bind(performance);

/** @returns {Plan} */
const readPlan = () => JSON.parse(readFileSync(String(process.env.DEFLAKE_JS_PLAN), 'utf8'));
const openChannel = () => (plan.events === null ? 2 : openSync(plan.events, 'a'));
const plan = readPlan();
let channel = openChannel();
/** @type {(() => void)[]} */
const followers = [];
const napCell = new Int32Array(new SharedArrayBuffer(4));

/** A test that reads a whole tree must not flood the channel. */
const MOST_SUBJECTS = 2000;
const MOST_OUTPUT = 100_000;
/** These can make two trials trip over each other, or leave files behind, so they are always reported. */
const HAZARDS = new Set(['create', 'move', 'write', 'listen']);

const state = {
  /** @type {Scope | undefined} */
  scope: undefined,
  /** Set while the plugin itself is at work. */
  isBusy: false,
  /** The timers and servers of a trial, in a process that outlives it. @type {Set<any> | undefined} */
  opened: undefined,
  /** What Jest would number this process, if it is one of several that run files side by side. */
  workerId: 0,
  /** Jest's config asks for one worker. */
  isSerial: false,
  /** How far the clocks have leapt over waits. */
  skipped: 0,
};
/** @type {Scope | undefined} */
let fileScope;
/** @type {Map<number, Scope>} */
const running = new Map();

/** Calls `follow` now, and again for each later plan of a warm worker. @param {() => void} follow */
function onPlan(follow) {
  followers.push(follow);
  follow();
}

function nextPlan() {
  closeSync(channel);
  for (const key of Object.keys(plan)) Reflect.deleteProperty(plan, key);
  Object.assign(plan, readPlan());
  channel = openChannel();
  running.clear();
  leaveFile();
  followers.forEach((follow) => follow());
}

/** @param {number} length */
function nap(length) {
  Atomics.wait(napCell, 0, 0, length);
}

/** @param {string} event @param {object} fields */
function emit(event, fields) {
  let rest = Buffer.from(`${plan.marker}${stringify({ event, ...fields })}\n`);
  while (rest.length > 0) {
    try {
      rest = rest.subarray(writeSync(channel, rest));
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EAGAIN') throw error;
      nap(1);
    }
  }
}

/** @param {number[]} tests @param {boolean} isTest @param {number} seed @returns {Scope} */
function newScope(tests, isTest, seed) {
  return { tests, isTest, seed, started: now(), counts: new Map(), stalled: 0, holdUntil: 0 };
}

/** @param {string} file @param {string} [project] @returns {PlannedFile} */
function enterFile(file, project = '') {
  const isIt = (/** @type {PlannedFile} */ other) => other.project === project && path.relative(other.path, file) === '';
  const planned = plan.files.find(isIt) ?? { path: file, project, seed: 0, tests: [] };
  const tests = planned.tests.map((test) => test.index);
  state.scope = fileScope = newScope(tests, false, planned.seed);
  return planned;
}

function leaveFile() {
  state.scope = fileScope = undefined;
}

/** @param {Wanted} test */
function start(test) {
  emit('start', { test: test.index });
  state.scope = newScope([test.index], true, test.seed);
  running.set(test.index, state.scope);
}

/** With no status, the framework's own output gives it. @param {Wanted} test @param {string} [status] */
function finish(test, status, output = '') {
  const time = now() - (running.get(test.index)?.started ?? now());
  running.delete(test.index);
  state.scope = [...running.values()].at(-1) ?? fileScope;
  emit('finish', { test: test.index, status, time, output: output.slice(0, MOST_OUTPUT) });
}

/** Reports a file that cannot be loaded or set up. `tests` fail with it. @param {string} file @param {Wanted[]} tests @param {string} output */
function broken(file, tests, output) {
  emit('broken', { file, tests: tests.map((test) => test.index), output: output.slice(0, MOST_OUTPUT) });
}

/** How often `scope` has now done `key`. @param {Scope} scope @param {string} key */
function count(scope, key) {
  const times = (scope.counts.get(key) ?? 0) + 1;
  scope.counts.set(key, times);
  return times;
}

/** The innermost line of the project's own code among the nearest callers. @param {number} depth */
function place(depth) {
  const [limit, wasBusy] = [Error.stackTraceLimit, state.isBusy];
  Error.stackTraceLimit = depth;
  state.isBusy = true;
  const stack = String(new Error().stack);
  Error.stackTraceLimit = limit;
  state.isBusy = wasBusy;
  for (const frame of stack.split('\n')) {
    const found = /(?:\(|at (?:async )?)(file:\/\/)?((?:\/|[A-Za-z]:[\\/]).*?):(\d+)(?::\d+)?\)?$/.exec(frame);
    const file = found && (found[1] ? decodeURI(found[2]) : found[2]);
    if (found && file && isProjects(file)) return [file, Number(found[3])];
  }
  return undefined;
}

/** @param {string} file */
function isProjects(file) {
  return path.isAbsolute(file) && !path.relative(plan.root, file).startsWith('..') && !isTooling(file);
}

/** @param {string} file */
function isTooling(file) {
  return file.startsWith(plan.own) || /[\\/]node_modules[\\/]/.test(file);
}

/** Reports something that the running test did. @param {string} what */
function touch(what, subject = '', length = 0) {
  const { scope } = state;
  const isHazard = HAZARDS.has(what);
  if (!scope || plan.lists || !(plan.observe || isHazard)) return;
  if (scope.counts.size > MOST_SUBJECTS && !isHazard) return;
  const key = `${what} ${subject} ${length}`;
  let times = count(scope, key);
  if (times > 8 && (times & (times - 1)) !== 0) return;
  let line = plan.locate && times <= 4 ? place(30) : undefined;
  if (!scope.isTest) {
    // Libraries do all sorts as they load. What the project does then, or in a `beforeAll`, bears on all its tests.
    if (scope.counts.has(`told ${key}`) || !(isHazard || (line = place(9)))) return;
    times = count(scope, `told ${key}`);
  }
  emit('touch', { tests: scope.tests, what, subject, value: length, count: times, line });
}

/** Blocks the event loop, as a busy machine does, within what is left of the test's allowance. @param {Scope} scope @param {number} length */
function pause(scope, length) {
  const allowed = Math.min(length, plan.maxStall - scope.stalled);
  if (allowed <= 0 || scope !== state.scope) return;
  scope.stalled += allowed;
  nap(allowed);
}

/** Counts a point of this kind in the running test. Gives that test if the trial aims at it. @param {string} point */
function aimedAt(point, first = 0) {
  const { scope } = state;
  if (!scope?.isTest || plan.stall?.point !== point) return undefined;
  return count(scope, point) - 1 + first === plan.stall.which ? scope : undefined;
}

/** @type {WeakSet<object>} */
const wrappers = new WeakSet();
/** @type {WeakMap<object, Set<PropertyKey>>} */
const wrapped = new WeakMap();

/**
 * Replaces a function or class, once, so that a mock that takes its place later is left alone.
 * A proxy keeps the name, length and properties that libraries look for.
 * @param {any} owner @param {PropertyKey} name @param {Wrapper} wrapper
 */
function wrap(owner, name, wrapper) {
  const real = owner?.[name];
  if (typeof real !== 'function' || wrappers.has(real) || wrapped.get(owner)?.has(name)) return;
  wrapped.set(owner, (wrapped.get(owner) ?? new Set()).add(name));
  /** @param {(args: any[]) => any} call @param {any[]} args @param {any} self */
  const run = (call, args, self) => (state.scope && !state.isBusy ? wrapper(call, args, self) : call(args));
  /** @type {Function} */
  const proxy = new Proxy(real, {
    apply: (_, self, args) => run((given) => Reflect.apply(real, self, given), args, self),
    construct: (_, args, target) => run((given) => Reflect.construct(real, given, target === proxy ? real : target), args, null),
  });
  wrappers.add(proxy);
  if (Object.hasOwn(owner, name)) Reflect.set(owner, name, proxy);
  else Reflect.defineProperty(owner, name, { value: proxy, writable: true, configurable: true });
  if (real.prototype?.constructor === real) Reflect.set(real.prototype, 'constructor', proxy);
}

/** Reports each call of the functions. @param {any} owner @param {string[]} names @param {string} what */
function watch(owner, names, what) {
  for (const name of names) {
    wrap(owner, name, (call, args) => {
      touch(what);
      return call(args);
    });
  }
}

module.exports = {
  aimedAt, broken, count, emit, enterFile, finish, isProjects, isTooling, leaveFile, nap, nextPlan, now, onPlan, pause, place, plan,
  start, state, touch, watch, wrap,
};
