//! One module a rule, with its words and its check, and the table of them all.

mod calendar;
mod elapsed;
mod fixed_sleep;
mod fixed_temp_path;
mod flow;
mod hit;
mod own_retry;
mod process_state;
mod real_clock;
pub(crate) mod retry;
mod shared_port;
mod sleep_purpose;
pub(crate) mod tight_bound;
mod timeouts;
mod tolerance;
mod unseeded_random;

pub(crate) use hit::Hit;
use hit::spell;

use crate::code::{Code, Export, Variable};
use crate::rule::Definition;
use crate::syntax::{Interest, Kind, Node};
use crate::{Options, suppression};

/// Expands to direct calls, since a trigger is asked about every word of a file.
macro_rules! rules {
    ($($name:ident = $definition:path,)*) => {
        /// A kind of finding. It prints and parses as its id, such as `fixed-sleep`.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        #[non_exhaustive]
        pub enum Rule {
            $($name,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub(crate) fn definition(self) -> &'static Definition {
                match self {
                    $(Self::$name => &$definition,)*
                }
            }
        }

        fn check_node<'a>(code: &Code<'a>, node: Node<'a>, options: &Options, hits: &mut Vec<Hit>) {
            $(hits.extend(($definition.check)(code, node, options).filter(|_| code.in_test(node)));)*
        }

        fn is_rust_trigger(word: &str, after: &str) -> bool {
            $(($definition.is_rust_trigger)(word, after))||*
        }
    };
}

rules! {
    FixedSleep = fixed_sleep::RULE,
    Retry = retry::RULE,
    RealClock = real_clock::RULE,
    SharedPort = shared_port::RULE,
    TightBound = tight_bound::RULE,
    ProcessState = process_state::RULE,
    FixedTempPath = fixed_temp_path::RULE,
    UnseededRandom = unseeded_random::RULE,
    BadSuppression = suppression::BAD,
    StaleSuppression = suppression::STALE,
}

pub(crate) fn check(code: &Code, options: &Options) -> Vec<Hit> {
    use Kind::{Arm, Assign, Attr, Binary, Call, Member, Pair};
    let mut hits = Vec::new();
    for node in
        code.root.walk().filter(|node| matches!(node.kind(), Call | Attr | Pair | Binary | Arm | Member | Assign))
    {
        check_node(code, node, options, &mut hits);
    }
    hits
}

/// What the rules need to know of a name that other files use.
pub(crate) fn export<'a>(code: &Code<'a>, variable: &Variable<'a>) -> Option<Export> {
    let (retrier, is_blocking) =
        (own_retry::retrier(code, variable), variable.function().is_some_and(flow::runs_blocking));
    if retrier.is_some() || is_blocking {
        return Some(Export::AroundTest { retrier, is_blocking });
    }
    shared_port::listens_on(code, variable.function()?).map(Export::Listens)
}

pub(crate) fn interest(test_file: bool) -> Interest {
    Interest { test_file, is_trigger: is_rust_trigger }
}

/// The source from a call's first argument on, given the source after its name.
fn first_argument(after: &str) -> Option<&str> {
    after.strip_prefix('(').map(str::trim_start).filter(|argument| !argument.starts_with(')'))
}

/// A call's first argument, if that is a string literal.
fn first_literal(after: &str) -> Option<&str> {
    first_argument(after)?.strip_prefix('"')?.split('"').next()
}
