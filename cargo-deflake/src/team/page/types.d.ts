// What data.rs puts in the page.

export interface Tally {
  runs: number;
  failures: number;
}

export interface Diagnosis {
  cause: string;
  summary: string;
  confidence: number;
  culprits: string[];
  product_bug: boolean;
  places: { file: string; line: number; what: string }[];
  ruled_out: string[];
  advice: string;
  known: string[];
  context: { record: string[] };
}

export interface Finding {
  id: string;
  verdict: string;
  plain: Tally;
  provoked: Tally;
  note: string | null;
  place: string | null;
  message: string | null;
  output: string | null;
  replay: string | null;
  diagnosis: Diagnosis | null;
  proof: string | null;
  steps: string | null;
}

export interface Fix {
  id: string;
  held: boolean;
  summary: string;
  verification: string[];
  patch: string | null;
  diff: string | null;
  log: string | null;
}

export interface Hunt {
  seed: string;
  started: string;
  runs: number;
  commit: string | null;
  stopped: string | null;
  notes: string[];
  counts: { [verdict: string]: number };
  findings: Finding[];
  fixes: Fix[];
}

export interface TestRecord {
  id: string;
  standing: string;
  summary: string;
  plain: Tally;
  cost: string;
  redRuns: number;
  trend: Tally[];
  direction: string;
  first: string;
  machines: string;
  message: string | null;
}

export interface Entry {
  test?: string;
  file?: string;
  reason: string;
  date: string;
  issue: number | null;
  state: string;
  note: string;
}

export interface Run {
  source: string;
  started: string;
  commit: string | null;
  machine: string;
}

export interface Row {
  id: string;
  cells: string;
  failures: { [column: string]: string };
}

export interface Data {
  project: string | null;
  written: string;
  hunt: Hunt | null;
  records: TestRecord[];
  quarantine: Entry[];
  grid: { runs: Run[]; rows: Row[]; allRuns: number };
  days: { [day: string]: Tally };
}
