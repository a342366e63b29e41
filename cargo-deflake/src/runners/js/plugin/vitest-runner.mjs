// Vitest's own runner, in a worker, made to follow the plan and to report as it goes.

/** @import { PlannedFile, Wanted } from './types' */

import { createRequire } from 'node:module';
// @ts-expect-error It is the project's Vitest, which is not installed here.
import * as vitest from 'vitest';

const load = createRequire(String(process.env.DEFLAKE_JS_PLUGIN));
const harness = /** @type {typeof import('./harness.cjs')} */ (load('./harness.cjs'));
const order = /** @type {typeof import('./order.cjs')} */ (load('./order.cjs'));
const session = /** @type {typeof import('./session.cjs')} */ (load('./session.cjs'));

/** @returns {Promise<any>} */
async function baseRunner() {
  const project = /** @type {any} */ (globalThis).__vitest_worker__?.ctx?.projectName ?? '';
  const own = JSON.parse(process.env.DEFLAKE_JS_RUNNERS ?? '{}')[project];
  if (own) return (await import(own)).default;
  // Where it was before 4.1. A literal would be resolved even by versions that no longer have it.
  const older = 'vitest/runners';
  return vitest.TestRunner ?? (await import(older)).VitestTestRunner;
}

/** @type {import('./order.cjs').Tree<any>} */
const tree = {
  title: (task) => task.name,
  children: (task) => task.tasks,
  skip: (task) => void (task.mode = 'skip'),
};
/** @type {Record<string, string | undefined>} */
const STATUSES = { pass: 'passed', fail: 'failed', skip: 'skipped', todo: 'skipped' };

/** @type {PlannedFile} */
let planned;
/** The wanted tests that have not started, and those that have not finished. @type {Map<any, Wanted>[]} */
const [waiting, running] = [new Map(), new Map()];

/** @param {any} task */
function settle(task) {
  const [test, status] = [running.get(task), STATUSES[task.result?.state]];
  if (!test || !status) return;
  running.delete(task);
  harness.finish(test, status, task.result.errors);
}

/** A test that skips itself as it runs is not always announced. */
function settleSkipped() {
  for (const task of running.keys()) if (task.result?.state === 'skip') settle(task);
}

/** @param {any} file */
function list(file) {
  for (const [task, path] of order.leaves(tree, file)) {
    let skipped;
    for (let holder = task; holder; holder = holder.suite) if (STATUSES[holder.mode]) skipped = holder.mode;
    const { path: name, project } = planned;
    session.emit('test', { file: name, project, path, line: task.location?.line, skipped, concurrent: Boolean(task.concurrent) });
  }
  session.emit('loaded', { file: planned.path });
}

export default class Runner extends (await baseRunner()) {
  /** @param {any} file */
  async onCollectStart(file) {
    await super.onCollectStart?.(file);
    harness.install(globalThis);
    planned = session.enterFile(file.filepath, file.projectName ?? '');
  }

  /** @param {any[]} files */
  async onCollected(files) {
    await super.onCollected?.(files);
    for (const file of files) {
      if (file.result?.state === 'fail') {
        session.broken(planned.path, planned.tests, harness.describe(file.result.errors ?? []));
        continue;
      }
      if (session.plan.lists) list(file);
      for (const [task, test] of order.arrange(tree, file, planned.tests)) {
        waiting.set(task, test);
        Object.assign(task, { retry: 0, repeats: 0 });
        for (let holder = task; holder; holder = holder.suite ?? (holder === file ? undefined : file)) {
          holder.shuffle = false;
          if (session.plan.threads <= 1) holder.concurrent = false;
        }
      }
    }
  }

  /** @param {any} task */
  async onBeforeRunTask(task) {
    await super.onBeforeRunTask?.(task);
    settleSkipped();
    const test = waiting.get(task);
    if (!test) return;
    waiting.delete(task);
    harness.start(test, vitest.TestRunner?.getTestFn?.(task));
    if (STATUSES[task.mode]) harness.finish(test, 'skipped');
    else running.set(task, test);
  }

  /** @param {any} task */
  async onAfterRunTask(task) {
    settle(task);
    await super.onAfterRunTask?.(task);
  }

  /** @param {any} suite */
  async onAfterRunSuite(suite) {
    settleSkipped();
    const errors = suite.result?.errors ?? [];
    if (errors.length > 0 && !session.plan.lists) {
      const unrun = order.leaves(tree, suite).map(([task]) => task).filter((task) => waiting.has(task));
      session.broken(planned.path, unrun.map((task) => /** @type {Wanted} */ (waiting.get(task))), harness.describe(errors));
      unrun.forEach((task) => waiting.delete(task));
    }
    if ('filepath' in suite) session.leaveFile();
    await super.onAfterRunSuite?.(suite);
  }
}
