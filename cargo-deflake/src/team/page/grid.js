// The runs-by-tests grid. Only the rows in sight exist, so its cost does not grow with the suite.
import { count, element, minute, quiet } from "./dom.js";

/** @import { Row, Run } from "./types.d.ts" */

const ROW_HEIGHT = 24;
const ROWS_IN_SIGHT = 20;
const SPARE_ROWS = 6;

/**
 * Each kind has a mark as well as a colour.
 * @type {{ [cell: string]: { tone: string, mark: string, name: string } }}
 */
const KINDS = {
  ".": { tone: "passed", mark: "", name: "passed" },
  F: { tone: "failed", mark: "×", name: "failed" },
  f: { tone: "mixed", mark: "~", name: "passed and failed" },
  p: { tone: "forced", mark: "!", name: "failed only when provoked" },
  u: { tone: "skipped pale", mark: "?", name: "failed, unconfirmed" },
  v: { tone: "passed pale", mark: "✓", name: "a fix was verified" },
  s: { tone: "skipped", mark: "", name: "no result" },
  " ": { tone: "absent", mark: "", name: "not in the run" },
};

/** @type {(runs: Run[], rows: Row[]) => HTMLElement[]} */
export function runsGrid(runs, rows) {
  const active = { row: 0, column: runs.length - 1 };
  const body = element("div", { class: "rows", role: "rowgroup" });
  body.style.height = `${rows.length * ROW_HEIGHT}px`;
  const frame = element("div", { class: "grid", role: "grid", tabindex: "0", "aria-label": "Runs by tests" }, body);
  frame.setAttribute("aria-rowcount", String(rows.length));
  const detail = element("p", { id: "cell-detail", "aria-live": "polite" });

  /** @type {(row: Row, at: number) => HTMLElement} */
  function drawRow(row, at) {
    const cells = [...row.cells].map((cell, column) => {
      const { tone, mark, name } = KINDS[cell];
      const isActive = at === active.row && column === active.column;
      const attributes = { role: "gridcell", id: `cell-${at}-${column}`, "aria-label": name };
      return element("span", { ...attributes, class: `cell ${tone}${isActive ? " active" : ""}` }, mark);
    });
    const name = element("span", { role: "rowheader", title: row.id }, element("bdi", { dir: "ltr" }, row.id));
    const made = element("div", { role: "row", "aria-rowindex": String(at + 1) }, name, ...cells);
    made.style.top = `${at * ROW_HEIGHT}px`;
    return made;
  }

  function draw() {
    const first = Math.max(0, Math.floor(frame.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const inSight = rows.slice(first, first + ROWS_IN_SIGHT + 2 * SPARE_ROWS);
    body.replaceChildren(...inSight.map((row, at) => drawRow(row, first + at)));
  }

  /** @type {(row: number, column: number) => void} */
  function select(row, column) {
    active.row = Math.max(0, Math.min(rows.length - 1, row));
    active.column = Math.max(0, Math.min(runs.length - 1, column));
    const top = active.row * ROW_HEIGHT;
    frame.scrollTop = Math.min(top, Math.max(frame.scrollTop, top + ROW_HEIGHT - frame.clientHeight));
    draw();
    frame.setAttribute("aria-activedescendant", `cell-${active.row}-${active.column}`);
    const { id, cells, failures } = rows[active.row];
    const { source, started, commit, machine } = runs[active.column];
    const run = `${source}, ${minute(started)}${commit ? `, commit ${commit.slice(0, 8)}` : ""}, ${machine}`;
    const outcome = `${KINDS[cells[active.column]].name} ${failures[active.column] ?? ""}`;
    detail.replaceChildren(element("code", {}, id), ` ${outcome}`, element("br", {}), element("span", { class: "quiet" }, run));
  }

  frame.addEventListener("scroll", draw);
  frame.addEventListener("click", ({ target }) => {
    const [, row, column] = target instanceof Element ? target.id.split("-") : [];
    if (column) select(Number(row), Number(column));
  });
  frame.addEventListener("keydown", (event) => {
    /** @type {{ [key: string]: [number, number] }} */
    const steps = {
      ArrowUp: [-1, 0],
      ArrowDown: [1, 0],
      ArrowLeft: [0, -1],
      ArrowRight: [0, 1],
      PageUp: [-ROWS_IN_SIGHT, 0],
      PageDown: [ROWS_IN_SIGHT, 0],
      Home: event.ctrlKey ? [-Infinity, 0] : [0, -Infinity],
      End: event.ctrlKey ? [Infinity, 0] : [0, Infinity],
    };
    const step = steps[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    select(active.row + step[0], active.column + step[1]);
    frame.querySelector(".active")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  select(active.row, active.column);

  const key = [..."Ffpuv.s"].flatMap((cell) => [element("span", { class: `cell ${KINDS[cell].tone}` }, KINDS[cell].mark), KINDS[cell].name]);
  const about = `${count(rows.length, "test")} in the last ${count(runs.length, "run")}, oldest on the left. Arrow keys move between cells.`;
  return [quiet(about), element("p", { class: "legend quiet" }, ...key), frame, detail];
}
