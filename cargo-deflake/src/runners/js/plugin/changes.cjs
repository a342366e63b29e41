// Names the state that a test left changed, by comparing snapshots. It runs no getter of the project's objects.
'use strict';

const { readFileSync } = require('node:fs');
const { types } = require('node:util');
const closures = require('./closures.cjs');

const DEPTH = 4;
const MOST_ENTRIES = 200;
const MOST_VALUES = 50_000;
const MOST_CHANGES = 3;

/** Each value as text, and the file that declares the variable which holds it. @typedef {Map<string, { text: string, file?: string }>} Snapshot */

/** @param {any} value @returns {[string, unknown][]} */
function partsOf(value) {
  if (types.isProxy(value) || ArrayBuffer.isView(value) || isMock(value)) return [];
  if (types.isMap(value)) return [...Map.prototype.entries.call(value)].map(([key, item]) => [`.get(${show(key)})`, item]);
  if (Array.isArray(value)) return [];
  const keys = Object.keys(value).slice(0, MOST_ENTRIES);
  return keys.map((key) => [`.${key}`, Object.getOwnPropertyDescriptor(value, key)?.value]);
}

/** @param {any} value */
function isMock(value) {
  return typeof value === 'function' && Object.hasOwn(value, '_isMockFunction');
}

/** @param {any} value @returns {string} */
function show(value) {
  if (typeof value === 'function') return isMock(value) ? 'a mock' : 'a function';
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 100));
  if (typeof value !== 'object' || value === null) return String(value);
  const size = Array.isArray(value) ? value.length : types.isSet(value) ? value.size : undefined;
  return size === undefined ? 'an object' : `${size} item${size === 1 ? '' : 's'}`;
}

/** @param {any} realm The tests' global object. @param {unknown} body The test's function. @returns {Snapshot} */
function snapshot(realm, body) {
  /** @type {Snapshot} */
  const values = new Map();
  const seen = new Set([realm, realm.process]);
  /** @param {string} name @param {unknown} value @param {number} depth @param {string} [file] */
  const visit = (name, value, depth, file) => {
    if (seen.has(value) || values.size > MOST_VALUES) return;
    values.set(name, { text: show(value), file });
    if (Object(value) !== value || depth === 0) return;
    seen.add(value);
    for (const [part, item] of partsOf(value)) visit(name + part, item, depth - 1, file);
  };
  for (const { name, value, file } of closures.variables(body)) visit(name, value, DEPTH, file);
  // What frameworks keep there changes with every test.
  const isOwn = (/** @type {string} */ name) => !/^(\.__|(VITEST|JEST)_)/.test(name);
  for (const [name, text] of Object.entries(realm.process?.env ?? {})) if (isOwn(name)) visit(`process.env.${name}`, text, 0);
  for (const [part, item] of partsOf({ ...Object.getOwnPropertyDescriptors(realm) })) {
    if (isOwn(part)) visit(`globalThis${part}`, /** @type {PropertyDescriptor} */ (item).value, 0);
  }
  for (const name of ['Date.now', 'Math.random']) {
    visit(name, name.split('.').reduce((owner, key) => owner?.[key], realm), 0);
  }
  return values;
}

/** The first few differences, the project's variables before globals. @param {Snapshot} earlier @param {Snapshot} later */
function between(earlier, later) {
  const text = (/** @type {Snapshot} */ values, /** @type {string} */ name) => values.get(name)?.text ?? 'undefined';
  const changed = [...new Set([...later.keys(), ...earlier.keys()])].filter((name) => text(earlier, name) !== text(later, name));
  const outermost = changed.filter((name) => !changed.slice(0, MOST_ENTRIES).some((outer) => name.startsWith(`${outer}.`)));
  return outermost.slice(0, MOST_CHANGES).map((name) => {
    const { file } = later.get(name) ?? earlier.get(name) ?? {};
    return { name, before: text(earlier, name), after: text(later, name), line: file && declaration(file, name) };
  });
}

/** @param {string} file @param {string} name */
function declaration(file, name) {
  const [variable] = name.split('.');
  const declares = (/** @type {string} */ line) => /\b(?:let|var|const|class|function)\s+([\w$]+)/.exec(line)?.[1] === variable;
  const at = readFileSync(file, 'utf8').split('\n').findIndex(declares);
  return at < 0 ? undefined : [file, at + 1];
}

module.exports = { between, snapshot };
