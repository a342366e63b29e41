// What the command and the plugins tell each other. `../../protocol.rs`, `plan.rs` and `message.rs` are the other side. Times are in ms.

/** A test or a block among its siblings. */
export interface Step {
  title: string;
  /** How many earlier siblings have the same title. */
  nth: number;
  /** Its position, and the number of siblings. These find a test whose title changes from run to run. */
  at: number;
  of: number;
}

export interface Wanted {
  index: number;
  seed: number;
  path: Step[];
}

export interface PlannedFile {
  path: string;
  project: string;
  seed: number;
  tests: Wanted[];
}

export interface Plan {
  /** Collect the tests, and run none. */
  lists: boolean;
  /** The file to append events to. Without one they go to stderr, each after `marker`. */
  events: string | null;
  marker: string;
  root: string;
  /** Holds the plugins and caches, so what is done there is no test's doing. */
  own: string;
  arguments: string[];
  /** The files to run, in order. In a listing, none means all. */
  files: PlannedFile[];
  workers: number;
  /** With more than one, tests that are marked as concurrent may overlap. */
  threads: number;
  /** This draw of a random number or of bytes falls in the lowest or highest share of its range. */
  edge?: { draw: number; high: boolean; odds: number } | null;
  /** The run stands in for the team's own, so all that can fail that stays on. */
  gate?: boolean;
  /** The team's command asks for coverage. */
  coverage?: boolean;
  bare: boolean;
  observe: boolean;
  locate: boolean;
  maxStall: number;
  skipsWaits: boolean;
  stall?: { point: 'outlast' | 'wait' | 'reading' | 'thread'; which: number; length: number };
  naps?: { mode: 'seeded' | 'edge'; value: number };
  clock?: { at: number; crossing: number | null };
  pair?: { file: string; holder: number; partners: number; resource: string; step: number; swap: number | null; limit: number };
  listing?: 'sorted' | 'reversed' | 'shuffled';
  locale?: string;
  cpus?: number;
  offline?: boolean;
}

/** A running test, or a file while it is outside its tests. */
export interface Scope {
  tests: number[];
  isTest: boolean;
  seed: number;
  started: number;
  counts: Map<string, number>;
  stalled: number;
  /** Background work waits until then. */
  holdUntil: number;
}

export type Wrapper = (call: (args: any[]) => any, args: any[], self: any) => any;
