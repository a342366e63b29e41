// What Jest's tests leave in its own process, outside the sandbox that each file gets anew.
'use strict';

const { setImmediate } = require('node:timers/promises');
const { state } = require('./session.cjs');

const SHARED = ['child_process', 'crypto', 'dns', 'fs', 'fs/promises', 'http', 'https', 'net', 'os', 'path', 'util'];

/** @type {{ folder: string, functions: [any, string, unknown][] } | undefined} */
let first;

/** Call it once the framework and the plugins have put in their own functions, and before a test file loads. */
function noteStart() {
  state.opened ??= new Set();
  if (first) return;
  /** @type {[any, string][]} */
  const places = [[process.stdout, 'write'], [process.stderr, 'write']];
  for (const owner of SHARED.map((name) => require(`node:${name}`))) {
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
      if (typeof value === 'function') places.push([owner, name]);
    }
  }
  first = { folder: process.cwd(), functions: places.map(([owner, name]) => [owner, name, owner[name]]) };
}

/** Ends the tests' timers, as the end of a process would. Gives whether nothing else is left. */
async function clear() {
  const opened = [...(state.opened ?? [])];
  state.opened?.clear();
  if (opened.some((server) => server.listening)) return false;
  opened.filter((timer) => timer.refresh).forEach(clearTimeout);
  await setImmediate();
  await setImmediate();
  // The report also lists what a test has told Node not to wait for. An idle worker must hold no port.
  const { libuv } = /** @type {any} */ (process.report.getReport());
  if (libuv.some((/** @type {any} */ handle) => ['tcp', 'udp'].includes(handle.type))) return false;
  // Our own pipes are always there.
  const isBusy = process.getActiveResourcesInfo().some((kind) => kind !== 'PipeWrap' && kind !== 'CloseReq');
  const isChanged = first && (process.cwd() !== first.folder || first.functions.some(([owner, name, value]) => owner[name] !== value));
  return !isBusy && !isChanged;
}

module.exports = { clear, noteStart };
