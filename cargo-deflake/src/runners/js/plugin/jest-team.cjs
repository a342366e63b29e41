// Runs files side by side in warm copies of this process, where Jest would start new workers each time.
'use strict';

const { fork } = require('node:child_process');
const { once } = require('node:events');
const { nextPlan, plan, state } = require('./session.cjs');
const { isBloated } = require('./worker.cjs');

/** Without a trial's mark, which would get a copy ended with that trial's daemons. */
const firstVariables = { ...process.env, DEFLAKE_JS_COPY: '1', DEFLAKE_JS_WORKER: 'a copy' };
const isCopy = process.env.DEFLAKE_JS_COPY === '1';
delete process.env.DEFLAKE_JS_COPY;

/** @type {import('node:child_process').ChildProcess[]} */
const copies = [];

/** @param {number} share */
function keepShare(share) {
  plan.files = plan.files.filter((_, at) => at % plan.workers === share);
  plan.workers = 1;
  state.workerId = share + 1;
}

/** @param {number} share @returns {Promise<number>} Its exit code. */
async function delegate(share) {
  if (!copies[share]?.connected) {
    copies[share] = fork(process.argv[1], { env: { ...firstVariables, DEFLAKE_JS_PLAN: process.env.DEFLAKE_JS_PLAN }, stdio: ['ignore', 1, 2, 'ipc'] });
  }
  const [copy, over] = [copies[share], new AbortController()];
  copy.ref();
  copy.send({ share, variables: process.env });
  const [code] = await Promise.race(['message', 'exit'].map((event) => once(copy, event, { signal: over.signal })));
  over.abort();
  copy.unref();
  return code ?? 1;
}

/** @param {() => Promise<number>} runFiles @returns {Promise<number>} */
async function runShared(runFiles) {
  // A test that is held needs the others to pass it, which only Jest's own queue lets them.
  if (plan.pair) return runFiles();
  const others = Array.from({ length: plan.workers - 1 }, (_, at) => delegate(at + 1));
  keepShare(0);
  return Math.max(...(await Promise.all([runFiles(), ...others])));
}

/** Returns when the copy is to end. @param {() => Promise<number>} runFiles @param {() => Promise<boolean>} tidyUp */
async function serveAsCopy(runFiles, tidyUp) {
  for (;;) {
    const [{ share, variables }] = await once(process, 'message');
    Object.assign(process.env, variables);
    nextPlan();
    keepShare(share);
    process.exitCode = await runFiles();
    if (!(await tidyUp()) || isBloated()) return;
    process.send?.(process.exitCode);
  }
}

module.exports = { isCopy, runShared, serveAsCopy };
