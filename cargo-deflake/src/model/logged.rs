//! A failure as a CI log shows it, which may be from another machine, folder and commit.

use super::outcome::words;
use super::{Failure, Status};

#[derive(Clone, Debug)]
pub struct Logged(pub Failure);

impl Logged {
    /// Whether the log says more than that the test failed.
    pub fn has_detail(&self) -> bool {
        self.0.location.is_some() || self.0.status == Status::TimedOut
    }

    /// Whether `failure` may be the one in the log.
    pub fn admits(&self, failure: &Failure) -> bool {
        !self.has_detail() || self.is_in_its_place(failure)
    }

    /// Whether it surely is.
    pub fn confirms(&self, failure: &Failure) -> bool {
        let (ours, theirs) = (Vec::from_iter(failure.values()), Vec::from_iter(self.0.values()));
        self.is_in_its_place(failure) && (theirs.is_empty() || ours == theirs)
    }

    /// At the same line and in much the same words, or in the same file and in exactly those.
    fn is_in_its_place(&self, failure: &Failure) -> bool {
        let hangs = [&self.0, failure].map(|it| it.status == Status::TimedOut);
        let place = failure.location.as_deref().and_then(|place| place.rsplit(['/', '\\']).next()?.rsplit_once(':'));
        let Some((file, line)) = place.filter(|_| !hangs.contains(&true)) else { return hangs == [true; 2] };
        let output = &self.0.output;
        let lines = output
            .split(file)
            .skip(1)
            .filter_map(|rest| rest.strip_prefix(':')?.split(|c: char| !c.is_ascii_digit()).next());
        let (lines, words) = (Vec::from_iter(lines), words(&failure.message));
        let is_worded_alike = 2 * words.iter().filter(|word| output.contains(**word)).count() >= words.len();
        // Every `assert_eq!` has the same words.
        let is_telling = !failure.message.starts_with("assertion `left") || failure.message.contains("failed: ");
        (lines.contains(&line) && is_worded_alike)
            || (!lines.is_empty() && is_telling && output.contains(&failure.message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn panic(place: &str, message: &str) -> Failure {
        Failure::from_output(Status::Failed, format!("thread 'a' panicked at {place}:9:\n{message}"))
    }

    #[test]
    fn a_failure_is_the_logged_one_by_its_line_or_by_its_very_words() {
        let logged = Logged(panic("/home/ci/src/a.rs:12", "the cache is stale: 7"));
        assert!(logged.confirms(&panic("src/a.rs:12", "the cache is stale: 9")));
        assert!(logged.confirms(&panic("src/a.rs:30", "the cache is stale: 7")));
        for (place, message) in
            [("src/a.rs:1", "the cache is stale: 9"), ("src/a.rs:12", "no such key"), ("b.rs:12", "the cache")]
        {
            assert!(!logged.admits(&panic(place, message)), "{place} {message}");
        }
        let unequal = "assertion `left == right` failed";
        assert!(!Logged(panic("a.rs:12", unequal)).confirms(&panic("a.rs:13", unequal)));
    }

    #[test]
    fn other_values_at_the_same_line_confirm_nothing() {
        let unequal =
            |left: u32| panic("a.rs:3", &format!("assertion `left == right` failed\n  left: {left}\n right: 1"));
        let logged = Logged(unequal(7));
        assert!(logged.confirms(&unequal(7)) && logged.admits(&unequal(0)) && !logged.confirms(&unequal(0)));
    }

    #[test]
    fn a_log_with_no_detail_admits_any_failure_and_confirms_none() {
        let (logged, failure) =
            (Logged(Failure::from_output(Status::Failed, "test a ... FAILED".to_owned())), panic("a.rs:1", "no"));
        assert!(logged.admits(&failure) && !logged.confirms(&failure));
    }
}
