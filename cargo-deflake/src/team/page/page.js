// Puts the page together, and draws it again for each search.
import { count, quiet } from "./dom.js";
import { runsGrid } from "./grid.js";
import { dailyChart, findingsByCause, fixCards, overview, quarantineTable, ranking } from "./sections.js";

/** @type {(selector: string) => HTMLElement} */
function find(selector) {
  const found = document.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @type {(value: unknown) => string} */
function searchText(value) {
  if (typeof value === "string") return value.toLowerCase();
  return value && typeof value === "object" ? Object.values(value).map(searchText).join("\n") : "";
}

/**
 * Returns a function that shows the items that hold all the words, and counts them.
 * @template T
 * @param {string} id
 * @param {T[]} items
 * @param {(items: T[]) => HTMLElement[]} render
 * @param {string} whenEmpty
 * @returns {(words: string[]) => number}
 */
function section(id, items, render, whenEmpty) {
  /** @type {string[]} */
  const texts = [];
  return (words) => {
    const found = items.filter((item, at) => words.every((word) => (texts[at] ??= searchText(item)).includes(word)));
    const nothing = quiet(items.length ? "Nothing here matches the search." : whenEmpty);
    find(`#${id} > div`).replaceChildren(...(found.length ? render(found) : [nothing]));
    return found.length;
  };
}

/** @type {import("./types.d.ts").Data} */
const data = JSON.parse(find("#data").textContent ?? "");
const noFindings = data.hunt ? "The hunt saw no test fail." : "There is no hunt in this folder.";
const sections = [
  section("findings", data.hunt?.findings ?? [], findingsByCause, noFindings),
  section("runs", data.grid.rows, (rows) => runsGrid(data.grid.runs, rows), "No run is on record."),
  section("trends", data.records, ranking, "No test has failed in a recorded run."),
  section("quarantine", data.quarantine, quarantineTable, "Nothing is quarantined."),
  section("fixes", data.hunt?.fixes ?? [], fixCards, "No fix has been tried. The fix subcommand tries them."),
];
const search = /** @type {HTMLInputElement} */ (find("#search"));

function show() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const [findings, tests, records, entries, fixes] = sections.map((showMatches) => showMatches(words));
  const found = `${count(findings, "finding")}, ${count(tests, "test")}, ${count(records, "trend")}, ${entries} in quarantine, ${fixes} with a fix`;
  find("#matches").textContent = words.length ? `Matches: ${found}` : "";
}

document.title = find("#title").textContent = data.project ? `deflake: ${data.project}` : document.title;
find("#overview").append(...overview(data));
find("#trends > h2").after(dailyChart(data.days) ?? "");
search.addEventListener("input", show);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.select();
  search.focus();
});
show();
