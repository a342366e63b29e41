
/**
 * What planted switches call. These are declarations, so the file that they are appended to can use them at once.
 * @param {number} which
 * @returns {number}
 */
function deflakeOn(which) {
  const fs = process.getBuiltinModule?.("fs") ?? require("fs");
  const folder = "@FOLDER@";
  const own = /** @type {{ chosen?: number[], counts?: number[] }} */ (deflakeOn);
  const [chosen, bug, mode] = (own.chosen ??= fs.readFileSync(`${folder}/chosen`, "utf8").split(" ").map(Number));
  const counts = (own.counts ??= []);
  const count = (counts[which] = (counts[which] ?? 0) + 1);
  if ((chosen === 0 || chosen === which) && (count <= 64 || (count & (count - 1)) === 0)) {
    fs.appendFileSync(`${folder}/counts`, `${which} ${count}\n`);
  }
  return chosen === which && (mode === 0 || (mode === 1 && count === 1)) ? bug : 0;
}

/** @param {number} which */
function deflakeEnter(which) {
  const bug = deflakeOn(which);
  if (bug === 1) throw new Error("a planted bug");
  return bug;
}

/** @param {number} which @param {unknown} condition */
function deflakeFlip(which, condition) {
  return deflakeOn(which) ? !condition : condition;
}

/** @param {number} which @param {unknown} right @param {unknown} wrong */
function deflakePick(which, right, wrong) {
  return deflakeOn(which) ? wrong : right;
}

/** @param {number} which @param {number} alterations @param {unknown[]} constants @param {unknown} result */
function deflakeAlter(which, alterations, constants, result) {
  const bug = deflakeOn(which);
  const [isFar, isNear] = [bug === 1, bug === 2];
  /** @param {any} value @returns {unknown} */
  const altered = (value) => {
    if (typeof value === "boolean") return !value;
    if (typeof value === "number") return isFar ? value * 2 + 100 : isNear ? value + 1 : value - 1;
    if (value instanceof Date) return new Date(value.getTime() + (isFar ? 100 : isNear ? 1 : -1) * 86400000);
    // A shorter path could be one that the test goes on to remove.
    if (typeof value === "string" && !/[/\\.].?$/.test(value)) {
      return isFar || value.length < 2 ? `${value}~` : value.slice(0, -1) + (isNear || value.includes("/") ? "~" : "");
    }
    if (Array.isArray(value) && value.length > 0) {
      return isFar ? [...value, value.at(-1)] : [...value.slice(0, -1), ...(isNear ? [altered(value.at(-1))] : [])];
    }
    if (value?.constructor !== Object) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, altered(item)]));
  };
  const constant = constants[bug - alterations - 1];
  if (bug <= alterations) return bug ? altered(result) : result;
  return typeof constant === typeof result ? constant : result;
}
