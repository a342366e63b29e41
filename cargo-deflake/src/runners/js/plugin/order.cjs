// Names the tests of a block, and puts them in the order that the plan asks for.
'use strict';

/** @import { Step, Wanted } from './types' */

/** @param {string[]} titles @returns {Step[]} */
function steps(titles) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return titles.map((text, at) => {
    // JSON readers refuse half a surrogate pair.
    const title = Buffer.from(text).toString();
    const nth = seen.get(title) ?? 0;
    seen.set(title, nth + 1);
    return { title, nth, at, of: titles.length };
  });
}

/**
 * The children of a block that hold wanted tests, by position and in the order to run them, each with those tests.
 * @param {string[]} titles @param {Wanted[]} wanted @param {number} depth @returns {Map<number, Wanted[]>}
 */
function choose(titles, wanted, depth) {
  const key = (/** @type {Step} */ step) => `${step.nth} ${step.title}`;
  const positions = new Map(steps(titles).map((step) => [key(step), step.at]));
  const claimed = new Set(wanted.map((test) => test.path[depth] && positions.get(key(test.path[depth]))));
  /** @type {Map<number, Wanted[]>} */
  const chosen = new Map();
  for (const test of wanted) {
    const step = test.path[depth];
    if (!step) continue;
    const isInPlace = step.of === titles.length && !claimed.has(step.at);
    const at = positions.get(key(step)) ?? (isInPlace ? step.at : undefined);
    if (at === undefined) continue;
    if (!chosen.has(at)) chosen.set(at, []);
    chosen.get(at)?.push(test);
  }
  return chosen;
}

/**
 * How to read a framework's tree of tests.
 * @template Node
 * @typedef {object} Tree
 * @property {(node: Node) => string} title
 * @property {(node: Node) => Node[] | undefined} children None for a test.
 * @property {(node: Node) => void} skip
 */

/**
 * Sorts a tree in place, and gives its wanted tests. The rest stay as skipped, or their snapshots would seem obsolete.
 * @template Node
 * @param {Tree<Node>} tree @param {Node} root @param {Wanted[]} wanted @returns {Map<Node, Wanted>}
 */
function arrange(tree, root, wanted) {
  /** @type {Map<Node, Wanted>} */
  const found = new Map();
  /** @param {Node} node @param {Wanted[]} tests @param {number} depth */
  const visit = (node, tests, depth) => {
    const children = tree.children(node);
    // An empty block stays as it is, since Vitest fails it.
    if (tests.length === 0 && (!children || leaves(tree, node).length > 0)) tree.skip(node);
    else if (!children) found.set(node, tests[0]);
    if (!children) return;
    const chosen = choose(children.map(tree.title), tests, depth);
    children.forEach((child, at) => visit(child, chosen.get(at) ?? [], depth + 1));
    const sorted = [...[...chosen.keys()].map((at) => children[at]), ...children.filter((_, at) => !chosen.has(at))];
    sorted.forEach((child, at) => (children[at] = child));
  };
  visit(root, wanted, 0);
  return found;
}

/**
 * Each test of a tree, with the way to it.
 * @template Node
 * @param {Tree<Node>} tree @param {Node} node @param {Step[]} path @returns {[Node, Step[]][]}
 */
function leaves(tree, node, path = []) {
  const children = tree.children(node);
  if (!children) return [[node, path]];
  return steps(children.map(tree.title)).flatMap((step) => leaves(tree, children[step.at], [...path, step]));
}

module.exports = { arrange, choose, leaves, steps };
