// Seeded entropy: one stream for each test, and one for each file outside its tests.
'use strict';

/** @import { Scope, Wrapper } from './types' */

const crypto = require('node:crypto');
const { count, plan, state, touch, wrap } = require('./session.cjs');

/** @type {WeakMap<Scope, () => number>} */
const streams = new WeakMap();

/** The generator sfc32. Replay commands depend on its values, so it never changes. @param {number} seed */
function generator(seed) {
  let [a, b, c, d] = [0x9e3779b9, seed >>> 0, Math.floor(seed / 2 ** 32), 1];
  const next = () => {
    const value = (a + b + d++) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + value) | 0;
    return value >>> 0;
  };
  for (let round = 0; round < 15; round++) next();
  return next;
}

/** The next 32 bits of the running test's stream. */
function word() {
  const scope = /** @type {Scope} */ (state.scope);
  const stream = streams.get(scope) ?? generator(scope.seed);
  streams.set(scope, stream);
  return stream();
}

function fraction() {
  return ((word() >>> 5) * 2 ** 26 + (word() >>> 6)) / 2 ** 53;
}

/** Whether the trial wants the draw that is being made at an end of its range. */
function isAtEdge() {
  const { scope } = state;
  return Boolean(plan.edge && scope?.isTest && count(scope, 'draw') - 1 === plan.edge.draw);
}

function draw() {
  const [{ edge }, value] = [plan, fraction()];
  if (!edge || !isAtEdge()) return value;
  return edge.high ? Math.min(1 - value / edge.odds, 1 - Number.EPSILON) : value / edge.odds;
}

/** @template {ArrayBufferView} View @param {View} view */
function fill(view) {
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  for (let at = 0; at < bytes.length; at++) bytes[at] = word();
  if (isAtEdge()) bytes[0] = plan.edge?.high ? 0xff : 0;
  return view;
}

function uuid() {
  const bytes = fill(Buffer.alloc(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/**
 * The real function still checks the arguments. Outside tests the caller may be the framework, so it is left alone.
 * @param {(result: any, args: any[]) => unknown} redraw @returns {Wrapper}
 */
function seeded(redraw) {
  return (call, args) => {
    const result = call(args);
    if (result === undefined || !state.scope?.isTest) return result;
    touch('entropy');
    return redraw(result, args);
  };
}

/** @param {any} realm */
function install(realm) {
  wrap(realm.Math, 'random', () => {
    touch('entropy');
    return draw();
  });
  for (const owner of [crypto, crypto.webcrypto, realm.crypto]) wrap(owner, 'randomUUID', seeded(uuid));
  for (const owner of [crypto.webcrypto, realm.crypto]) wrap(owner, 'getRandomValues', seeded(fill));
  wrap(crypto, 'randomBytes', seeded(fill));
  wrap(crypto, 'randomFillSync', seeded((view, args) => (args.length === 1 && ArrayBuffer.isView(view) ? fill(view) : view)));
  const between = (/** @type {number} */ low, /** @type {number} */ high) => low + Math.floor(draw() * (high - low));
  wrap(crypto, 'randomInt', seeded((_, [first, second]) => (second === undefined ? between(0, first) : between(first, second))));
}

module.exports = { generator, install };
