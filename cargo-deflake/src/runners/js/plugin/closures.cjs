// Reads the variables that the project's functions close over, which only V8's inspector can see.
'use strict';

const { fileURLToPath } = require('node:url');
const { types } = require('node:util');
const { isProjects } = require('./session.cjs');

const MOST_FUNCTIONS = 300;
/** Frameworks wrap a test's function in this many of their own, at most. */
const MOST_WRAPPERS = 8;
/** Passes values between the inspector and this code. */
const HATCH = '__deflakeHatch';

/** @typedef {{ name: string, value: unknown, file: string }} Variable */

/** Gives the file of a function, and the variables of each scope around it, innermost first. */
function openInspector() {
  /** @type {any} */
  const inspector = new (require('node:inspector').Session)();
  /** @type {Map<string, string>} */
  const urls = new Map();
  /** In its own process the inspector answers at once. @param {string} method @param {object} [params] @returns {any} */
  const ask = (method, params) => {
    let answer;
    inspector.post(method, params, (/** @type {unknown} */ _, /** @type {unknown} */ result) => (answer = result));
    return answer;
  };
  inspector.connect();
  inspector.on('Debugger.scriptParsed', (/** @type {any} */ { params }) => urls.set(params.scriptId, params.url));
  ask('Debugger.enable');
  const properties = (/** @type {string} */ objectId) => ask('Runtime.getProperties', { objectId, ownProperties: true });
  /** @type {{ value?: any }} */
  const hatch = {};
  Reflect.defineProperty(globalThis, HATCH, { value: hatch, configurable: true });
  const hatchId = ask('Runtime.evaluate', { expression: HATCH }).result.objectId;
  Reflect.deleteProperty(globalThis, HATCH);
  /** @param {string} functionDeclaration @param {object[]} values */
  const onHatch = (functionDeclaration, values = []) => ask('Runtime.callFunctionOn', { objectId: hatchId, functionDeclaration, arguments: values }).result;
  /** @param {any} scope @returns {[string, unknown][]} */
  const read = (scope) => {
    const held = properties(scope.objectId).result.filter((/** @type {any} */ variable) => variable.value);
    const references = held.map((/** @type {any} */ { value: { objectId, value, unserializableValue } }) => ({ objectId, value, unserializableValue }));
    onHatch('function (...values) { this.value = values; }', references);
    return held.map((/** @type {any} */ { name }, /** @type {number} */ at) => [name, hatch.value[at]]);
  };
  /** @param {Function} subject */
  const inspect = (subject) => {
    hatch.value = subject;
    const internals = properties(onHatch('function () { return this.value; }').objectId).internalProperties ?? [];
    const internal = (/** @type {string} */ name) => internals.find((/** @type {any} */ one) => one.name === name)?.value;
    const url = urls.get(internal('[[FunctionLocation]]')?.value.scriptId) ?? '';
    const scopes = internal('[[Scopes]]') ? properties(internal('[[Scopes]]').objectId).result : [];
    const local = scopes.map((/** @type {any} */ scope) => scope.value).filter((/** @type {any} */ scope) => scope.objectId && scope.description !== 'Global');
    return { file: url.startsWith('file:') ? fileURLToPath(url) : url, scopes: /** @type {(() => [string, unknown][])[]} */ (local.map((/** @type {any} */ scope) => () => read(scope))) };
  };
  return { inspect, close: () => inspector.disconnect() };
}

/** What `body`, and the project's functions that it can reach, close over. None under bun. @param {unknown} body @returns {Variable[]} */
function variables(body) {
  if (typeof body !== 'function' || process.versions.bun) return [];
  const { inspect, close } = openInspector();
  /** @type {Map<string, Variable>} */
  const found = new Map();
  /** Each function, with how many of a library's came before it. @type {Map<Function, number>} */
  const queue = new Map([[body, 0]]);
  /** @param {unknown} value @param {number} wrappers */
  const follow = (value, wrappers) => {
    if (typeof value === 'function' && !queue.has(value) && queue.size < MOST_FUNCTIONS) queue.set(value, wrappers);
  };
  try {
    for (const [subject, wrappers] of queue) {
      const { file, scopes } = inspect(subject);
      if (!isProjects(file)) {
        // A wrapper's innermost scope holds what it wraps. The outermost is its whole library.
        if (wrappers < MOST_WRAPPERS) for (const [, value] of scopes.slice(0, -1).slice(0, 2).flatMap((read) => read())) follow(value, wrappers + 1);
        continue;
      }
      for (const [name, value] of scopes.flatMap((read) => read()).flatMap(withImports)) {
        if (!found.has(`${file} ${name}`)) found.set(`${file} ${name}`, { name, value, file });
        for (const held of [value, ...methodsOf(value)]) follow(held, MOST_WRAPPERS);
      }
    }
  } finally {
    close();
  }
  // Tests import what the code defines, so the code gets to name it.
  return [...found.values()].reverse();
}

/** Vitest keeps each import's names behind the getters of one object. @param {[string, any]} variable @returns {[string, unknown][]} */
function withImports([name, value]) {
  if (!name.startsWith('__vi')) return ['module', 'require', 'exports', 'jest'].includes(name) ? [] : [[name, value]];
  return /import_\d+__$/.test(name) && value ? Object.entries(value).filter(([key]) => !['vi', 'vitest', 'expect'].includes(key)) : [];
}

/** @param {any} value @returns {unknown[]} */
function methodsOf(value) {
  if (typeof value !== 'object' || value === null || types.isProxy(value) || ArrayBuffer.isView(value)) return [];
  const own = Object.keys(value).slice(0, 20).map((key) => Object.getOwnPropertyDescriptor(value, key)?.value);
  return [...own, Object.getPrototypeOf(value)?.constructor];
}

module.exports = { variables };
