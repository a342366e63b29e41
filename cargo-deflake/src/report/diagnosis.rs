//! The diagnosis record. docs/diagnosis.schema.json describes it for other programs.

use serde::{Deserialize, Serialize};

use crate::stats::Tally;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Polluted,
    NeedsSetup,
    Leftover,
    Contention,
    Port,
    Network,
    Race,
    Timing,
    Clock,
    Randomness,
    Timezone,
    DirOrder,
    Environment,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Category {
    RaceCondition,
    OrderDependency,
    StateLeak,
    TimingAssumption,
    NetworkFlake,
    DataContention,
    EnvironmentDrift,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    /// A UUID, version 4.
    pub id: String,
    /// The test's id.
    pub test: String,
    pub cause: Cause,
    pub category: Category,
    /// One sentence on what happens.
    pub summary: String,
    /// The experiment. Without one the cause is a guess.
    pub proof: Option<Proof>,
    pub confidence: f64,
    /// Lines of the failure's output, verbatim.
    pub evidence: Vec<String>,
    /// Ids of the other tests involved.
    pub culprits: Vec<String>,
    pub polluter: Option<String>,
    /// The test fails only because its culprit failed first.
    pub fallout: bool,
    /// The fault is in the code under test, so no change to the test is a fix.
    pub product_bug: bool,
    /// What the tests share: `env:NAME`, `path:PATH`, `port:N`, `static:PATH`, `cwd`, `fork`, `fd` or `free-port`.
    pub shared: Vec<String>,
    pub places: Vec<Place>,
    /// The few steps of a schedule that matter, in order.
    pub interleaving: Vec<Move>,
    pub ruled_out: Vec<String>,
    pub advice: String,
    /// The project's known patterns that the output matches.
    pub known: Vec<String>,
    pub context: Context,
    /// Relative to the output folder.
    pub suggested_patch: Option<String>,
    pub no_patch_reason: Option<String>,
    pub requires_human_review: bool,
}

/// The same trial with one thing switched on and off.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proof {
    pub on: Arm,
    pub off: Arm,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Arm {
    pub label: String,
    #[serde(flatten)]
    pub tally: Tally,
}

/// A line of the project's code that takes part in the failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Relative to the project's root.
    pub file: String,
    pub line: u32,
    /// What happens there, such as `sleeps 25 ms`.
    pub what: String,
    /// The id of the test that reaches it.
    pub test: String,
    /// The state that the test leaves changed there, or changes under another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
}

/// What one thread does at one line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    /// Such as `the test` or `thread 1`.
    pub thread: String,
    pub what: String,
    pub file: String,
    pub line: u32,
    /// `file:line`.
    pub caller: Option<String>,
    /// It is one of the two whose order decides the result.
    pub races: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// A Rust `static`, by its name.
    Static(String),
    /// The default value of a Python function's argument.
    DefaultArgument(String),
    /// Anything else that a plugin saw change, as the language spells it.
    Value(String),
}

/// What a person would look up first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    pub uses: Vec<String>,
    pub recent_commits: Vec<String>,
    /// How it has passed and failed, in this hunt and before.
    pub record: Vec<String>,
}

impl Place {
    /// The first release named a static only in `what`.
    pub(super) fn migrate(&mut self) {
        let name = || Some(self.what.split_once("the static ")?.1.split(' ').next()?.to_owned());
        self.state = self.state.take().or_else(|| name().map(State::Static));
    }

    pub fn static_name(&self) -> Option<&str> {
        if let Some(State::Static(name)) = &self.state { Some(name) } else { None }
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Cause::Polluted => "polluted",
            Cause::NeedsSetup => "needs-setup",
            Cause::Leftover => "leftover",
            Cause::Contention => "contention",
            Cause::Port => "port",
            Cause::Network => "network",
            Cause::Race => "race",
            Cause::Timing => "timing",
            Cause::Clock => "clock",
            Cause::Randomness => "randomness",
            Cause::Timezone => "timezone",
            Cause::DirOrder => "dir-order",
            Cause::Environment => "environment",
            Cause::Unknown => "unknown",
        }
    }

    /// Whether tests get in each other's way. A cure often gives one of them other inputs.
    pub fn is_shared_state(self) -> bool {
        matches!(self, Cause::Polluted | Cause::NeedsSetup | Cause::Leftover | Cause::Contention | Cause::Port)
    }

    pub fn category(self) -> Category {
        match self {
            Cause::Polluted | Cause::Leftover => Category::StateLeak,
            Cause::NeedsSetup => Category::OrderDependency,
            Cause::Contention => Category::DataContention,
            Cause::Port | Cause::Network => Category::NetworkFlake,
            Cause::Race => Category::RaceCondition,
            Cause::Timing | Cause::Clock => Category::TimingAssumption,
            Cause::Randomness | Cause::Timezone | Cause::DirOrder | Cause::Environment => Category::EnvironmentDrift,
            Cause::Unknown => Category::Unknown,
        }
    }
}

impl std::fmt::Display for Proof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: failed {}; {}: failed {}", self.on.label, self.on.tally, self.off.label, self.off.tally)
    }
}
