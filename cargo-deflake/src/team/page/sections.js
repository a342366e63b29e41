// The sections that are lists: findings, trends, quarantine and fixes.
import { card, code, count, element, label, minute, paged, quiet, table } from "./dom.js";

/** @import { Data, Entry, Finding, Fix, Tally, TestRecord } from "./types.d.ts" */

/** @type {(tally: Tally) => string} */
const ratio = (tally) => `${tally.failures}/${tally.runs}`;

/** @type {(text: string | null) => HTMLElement | null} */
const block = (text) => (text ? element("pre", { tabindex: "0" }, text) : null);

/** @type {(text: string) => HTMLElement} */
const tight = (text) => element("span", { class: "tight" }, text);

/** @type {(data: Data) => HTMLElement[]} */
export function overview({ hunt, records, quarantine, grid, written }) {
  const standing = (/** @type {string} */ name) => records.filter((record) => record.standing === name).length;
  const verdicts = ["flaky", "broken", "unconfirmed", "not-run", "passed"].filter(
    (name) => hunt && (hunt.counts[name] || name === "flaky"),
  );
  /** @type {[number, string, string][]} */
  const tiles = verdicts.map((name) => [hunt?.counts[name] ?? 0, `${name.replace("-", " ")} in the hunt`, name]);
  tiles.push([standing("flaky"), "flaky in history", "flaky"], [standing("regression"), "regressed", "regression"]);
  tiles.push([quarantine.length, "in quarantine", ""]);
  const tile = (/** @type {[number, string, string]} */ [number, name, tone]) =>
    element("div", {}, element("b", { class: number ? tone : "" }, number.toLocaleString("en")), name);
  const commit = hunt?.commit ? ` on commit ${hunt.commit.slice(0, 8)}` : "";
  const stopped = hunt?.stopped ? `, stopped early (${hunt.stopped})` : "";
  const about = hunt ? `Hunted ${minute(hunt.started)}${commit}: ${count(hunt.runs, "run")}, seed ${hunt.seed}${stopped}. ` : "";
  return [
    element("div", { class: "tiles" }, ...tiles.map(tile)),
    quiet(`${about}History holds ${count(grid.allRuns, "run")}. Written ${minute(written)}.`),
    ...(hunt?.notes ?? []).map(quiet),
  ];
}

/** @type {(findings: Finding[]) => HTMLElement[]} */
export function findingsByCause(findings) {
  /** @type {Map<string, Finding[]>} */
  const groups = new Map();
  for (const finding of findings) {
    const cause = finding.verdict === "flaky" ? (finding.diagnosis?.cause ?? "not explained") : finding.verdict;
    if (!groups.has(cause)) groups.set(cause, []);
    groups.get(cause)?.push(finding);
  }
  return [...groups].flatMap(([cause, group]) => {
    const list = element("div", {});
    const more = paged(list, group, (finding) => findingCard(finding, findings.length <= 3));
    return [element("h3", {}, `${cause} `, element("span", { class: "quiet" }, count(group.length, "test"))), list, more];
  });
}

/** @type {(finding: Finding, open: boolean) => HTMLElement} */
function findingCard(finding, open) {
  const { diagnosis } = finding;
  const tallies = `plain ${ratio(finding.plain)}, provoked ${ratio(finding.provoked)}`;
  const sureness = finding.proof ? `confidence ${diagnosis?.confidence.toFixed(2)}` : "a guess, with no experiment behind it";
  return card(
    [
      label(finding.verdict),
      code(finding.id),
      element("span", { class: "quiet tight" }, tallies),
      element("span", { class: "gist" }, diagnosis?.summary || finding.message),
    ],
    [
      ["known", diagnosis?.known.join("\n")],
      ["cause", diagnosis?.summary && `${diagnosis.summary} (${sureness})`],
      ["proof", finding.proof],
      ["culprits", diagnosis?.culprits.join("\n")],
      ["where", diagnosis?.places.map(({ file, line, what }) => `${file}:${line} ${what}`).join("\n") || finding.place],
      ["steps", finding.steps && element("pre", { class: "columns", tabindex: "0" }, finding.steps)],
      ["fix", diagnosis?.advice],
      ["product bug", diagnosis?.product_bug && "The fault is in the code under test."],
      ["ruled out", diagnosis?.ruled_out.join(", ")],
      ["record", diagnosis?.context.record.join("\n")],
      ["note", finding.note],
      ["failure", finding.message],
      ["replay", block(finding.replay)],
      ["output", block(finding.output)],
    ],
    open,
  );
}

/** @type {(tally: Tally) => number} */
const rate = (tally) => tally.failures / Math.max(1, tally.runs);

/** @type {(points: [string, Tally][], kind: string) => HTMLElement} */
function bars(points, kind) {
  const highest = Math.max(...points.map(([, tally]) => rate(tally))) || 1;
  const words = points.map(([name, tally]) => `${name}${count(tally.failures, "failure")} in ${count(tally.runs, "run")}`);
  const made = points.map(([, tally], at) => {
    const bar = element("i", { title: words[at], class: tally.failures ? "" : "none" });
    bar.style.height = `${(100 * rate(tally)) / highest}%`;
    return bar;
  });
  return element("span", { class: `bars ${kind}`, role: "img", "aria-label": words.join(", ") }, ...made);
}

/** @type {(days: Data["days"]) => HTMLElement | null} */
export function dailyChart(days) {
  const points = Object.entries(days);
  if (points.length < 2) return null;
  const ends = [points[0], points[points.length - 1]].map(([day]) => element("span", {}, day));
  const chart = bars(points.map(([day, tally]) => [`${day}: `, tally]), "days");
  const frame = element("div", {}, chart, element("div", { class: "axis quiet" }, ...ends));
  frame.style.width = `${points.length * 40}px`;
  const highest = Math.max(...points.map(([, tally]) => rate(tally))).toFixed(1);
  const caption = `Tests that failed in an average CI run, for each day with runs. The highest is ${highest}.`;
  return element("figure", { class: "chart" }, element("figcaption", { class: "quiet" }, caption), frame);
}

/** @type {(records: TestRecord[]) => HTMLElement[]} */
export const ranking = (records) => [
  table(["Standing", "Test", "Failed", "CI time lost", "Trend", "First seen", "Machine"], records, (record) => {
    const trend = bars(record.trend.map((tally) => ["", tally]), "");
    const why = record.standing === "flaky" ? record.message : record.summary;
    return [
      [label(record.standing)],
      [code(record.id), element("small", {}, why)],
      [ratio(record.plain)],
      [tight(record.cost), element("small", { class: "tight" }, count(record.redRuns, "red run"))],
      [element("span", { class: "tight" }, trend, record.trend.length ? record.direction : "too few runs")],
      [tight(record.first.slice(0, 10)), element("small", {}, record.first.slice(14))],
      [tight(record.machines)],
    ];
  }),
];

/** @type {(entries: Entry[]) => HTMLElement[]} */
export const quarantineTable = (entries) => [
  table(["State", "Test or file", "Reason", "Since", "Issue"], entries, (entry) => [
    [label(entry.state)],
    [code(entry.test ?? entry.file ?? ""), element("small", {}, entry.note)],
    [entry.reason],
    [tight(entry.date)],
    [entry.issue === null ? "" : `#${entry.issue}`],
  ]),
];

/** @type {(diff: string) => HTMLElement} */
function coloured(diff) {
  /** @type {{ [start: string]: string }} */
  const tones = { "+": "added", "-": "removed", "@": "hunk" };
  const made = element("pre", { tabindex: "0" });
  for (const line of diff.trimEnd().split("\n")) made.append(element("span", { class: tones[line[0]] ?? "" }, `${line}\n`));
  return made;
}

/** @type {(fixes: Fix[]) => HTMLElement[]} */
export function fixCards(fixes) {
  const list = element("div", {});
  const more = paged(list, fixes, (fix) =>
    card(
      [label(fix.held ? "verified" : "rejected"), code(fix.id)],
      [
        ["change", fix.summary],
        ["verification", fix.verification.join("\n")],
        ["patch", fix.patch && code(fix.patch)],
        ["diff", fix.diff && coloured(fix.diff)],
        ["log", block(fix.log)],
      ],
      fixes.length <= 3,
    ),
  );
  return [list, more];
}
