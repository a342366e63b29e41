// jest-circus, made to follow the plan and to report as it goes. It runs outside the tests' sandbox, in any environment.
'use strict';

/** @import { PlannedFile, Wanted } from './types' */

const harness = require('./harness.cjs');
const order = require('./order.cjs');
const residue = require('./residue.cjs');
const session = require('./session.cjs');
const { isWarm } = require('./worker.cjs');

const circus = require(String(process.env.DEFLAKE_JS_CIRCUS));

/** @type {import('./order.cjs').Tree<any>} */
const tree = {
  title: (node) => String(node.name),
  children: (node) => node.children,
  skip: (node) => void (node.mode = 'skip'),
};

/** @param {any} test @param {any} state */
function whySkipped(test, state) {
  for (let node = test; node; node = node.parent) if (node.mode === 'skip' || node.mode === 'todo') return node.mode;
  return state.hasFocusedTests && test.mode !== 'only' ? 'another test has .only' : undefined;
}

/** @param {PlannedFile} planned @param {any} state */
function list(planned, state) {
  for (const [test, path] of order.leaves(tree, state.rootDescribeBlock)) {
    const name = path.map((step) => step.title).join(' ');
    if (state.testNamePattern && !state.testNamePattern.test(name)) continue;
    const line = Number(/^:(\d+)/.exec(String(test.asyncError?.stack).split(planned.path)[1] ?? '')?.[1]) || undefined;
    const { path: file, project } = planned;
    session.emit('test', { file, project, path, line, skipped: whySkipped(test, state), concurrent: Boolean(test.concurrent) });
  }
}

/** Jest keeps an error with another that says where the test or hook was declared. @param {any} entry */
function errorOf(entry) {
  if (!Array.isArray(entry)) return entry;
  const [thrown, declared] = entry;
  if (thrown?.stack) return thrown;
  return { message: typeof thrown === 'string' ? thrown : harness.describe([thrown]), stack: declared?.stack };
}

/** @param {PlannedFile} planned @param {any} realm @returns {(event: any, state: any) => void} */
function handler(planned, realm) {
  /** @type {Map<any, Wanted>} */
  let wanted = new Map();
  /** The concurrent tests that this trial runs one at a time. @type {Set<any>} */
  const serialised = new Set();
  return (event, state) => {
    const test = wanted.get(event.test);
    if (event.name === 'setup') {
      state.randomize = false;
      harness.install(realm);
      if (isWarm) residue.noteStart();
      session.enterFile(planned.path, planned.project);
    } else if (event.name === 'run_start') {
      realm[Symbol.for('RETRY_TIMES')] = 0;
      if (session.plan.lists) list(planned, state);
      wanted = order.arrange(tree, state.rootDescribeBlock, planned.tests);
      for (const node of wanted.keys()) if (node.concurrent && session.plan.threads <= 1) serialised.add(node);
      for (const node of serialised) node.concurrent = false;
    } else if (event.name === 'run_finish') {
      session.leaveFile();
    } else if (test && event.name === 'test_start') {
      // Jest has chosen its order by now, and runs no `beforeEach` or `afterEach` for a concurrent test.
      if (serialised.has(event.test)) event.test.concurrent = true;
      harness.start(test, event.test.fn);
    } else if (test && (event.name === 'test_skip' || event.name === 'test_todo')) {
      harness.finish(test, 'skipped');
    } else if (test && event.name === 'test_done') {
      harness.finish(test, event.test.errors.length > 0 ? 'failed' : 'passed', event.test.errors.map(errorOf));
    }
  };
}

/** @param {any} globalConfig @param {any} config @param {any} environment @param {any} runtime @param {string} file @param {unknown[]} rest */
module.exports = async function run(globalConfig, config, environment, runtime, file, ...rest) {
  const planned = session.enterFile(file, config.displayName?.name ?? '');
  session.leaveFile();
  const [own, ours] = [environment.handleTestEvent?.bind(environment), handler(planned, environment.global)];
  environment.handleTestEvent = (/** @type {unknown} */ event, /** @type {unknown} */ state) => {
    ours(event, state);
    return own?.(event, state);
  };
  try {
    return await (circus.default ?? circus)(globalConfig, config, environment, runtime, file, ...rest);
  } finally {
    session.leaveFile();
  }
};
