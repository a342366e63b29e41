// Runs one trial, or as a warm worker one after another. `workers.rs` and `handle.rs` are the other side.
'use strict';

const { existsSync, readFileSync, unlinkSync, watch, writeFileSync } = require('node:fs');
const path = require('node:path');
const { nextPlan } = require('./session.cjs');

/** Frameworks keep a little of every run. */
const isBloated = () => process.memoryUsage().heapUsed > 400e6;

const home = process.env.DEFLAKE_JS_WORKER;
delete process.env.DEFLAKE_JS_WORKER;

/** @param {string} request @returns {Promise<Record<string, string>>} */
async function receive(request) {
  /** @type {() => void} */
  let wake = () => {};
  const watcher = watch(path.dirname(request), () => wake());
  while (!existsSync(request)) await new Promise((resolve) => (wake = () => resolve(null)));
  watcher.close();
  const variables = JSON.parse(readFileSync(request, 'utf8'));
  unlinkSync(request);
  return variables;
}

/**
 * Returns when the process is to end, with `process.exitCode` that of its last trial.
 * @param {() => Promise<unknown>} runTrial @param {() => Promise<boolean>} tidyUp Whether it is then as good as new.
 */
async function serve(runTrial, tidyUp) {
  if (!home) return void (await runTrial());
  for (;;) {
    Object.assign(process.env, await receive(path.join(home, 'mail', 'request')));
    nextPlan();
    await runTrial();
    if (!(await tidyUp()) || isBloated()) return;
    writeFileSync(path.join(home, 'answer'), String(process.exitCode ?? 0));
    process.exitCode = 0;
    process.stderr.write('\0');
  }
}

module.exports = { isBloated, isWarm: Boolean(home), serve };
