use super::*;

/// A word a run: its commit, then `p` or `F` for each attempt or `?` or `V` for a remark, then any `@machine`.
fn record(story: &str) -> Record {
    let (mut runs, mut sightings) = (Vec::new(), Vec::new());
    for (run, word) in story.split_whitespace().enumerate() {
        let (word, machine) = word.split_once('@').unwrap_or((word, "ci"));
        let (commit, attempts) = word.split_at(word.find(['p', 'F', '?', 'V']).unwrap());
        let (commit, machine) = ((!commit.is_empty()).then(|| commit.to_owned()), machine.to_owned());
        runs.push(Run {
            source: Origin::Gate,
            started: Timestamp::UNIX_EPOCH,
            seconds: 60.0,
            commit,
            machine,
            seed: None,
        });
        let remark = [("?", Remark::Unconfirmed), ("V", Remark::Fixed)].into_iter().find(|it| it.0 == attempts);
        let (remark, attempts) = remark.map_or((None, attempts), |(_, remark)| (Some(remark), ""));
        let plain = Tally { runs: attempts.len() as u32, failures: attempts.matches('F').count() as u32 };
        sightings.push(Sighting { run, plain, provoked: Tally::default(), message: None, remark });
    }
    Record::of("test", &runs, &sightings).unwrap()
}

#[test]
fn each_story_gets_its_standing() {
    let stories = [
        ("1p 2F 2p 3p", Standing::Flaky),
        ("Fp p", Standing::Flaky),
        ("1p 2Fp 3p 4F 5F", Standing::Flaky),
        ("1p 2p 3F 4F", Standing::Regression),
        ("1p 2F 3F 1p", Standing::Regression),
        ("1p 2F 3F 4p", Standing::Recovered),
        ("1p 2F", Standing::Suspect),
        ("1p 2F 3p 4F 5p", Standing::Suspect),
        ("p F p F", Standing::Suspect),
        ("1F 2F", Standing::Broken),
        ("1p 1F@mac 2p 2F@mac 3F@mac 3p", Standing::Machine),
        ("1p@a 1F@b 2p@c", Standing::Flaky),
        ("1?", Standing::Unconfirmed),
        ("1p 1? 2p", Standing::Unconfirmed),
        ("1Fp 1?", Standing::Flaky),
        ("1Fp 2V", Standing::Flaky),
        ("1Fp 2V 2p", Standing::Recovered),
        ("1Fp 2V 2Fp", Standing::Flaky),
        ("1Fp 2V 2?", Standing::Flaky),
    ];
    for (story, standing) in stories {
        assert_eq!(record(story).standing, standing, "{story}");
    }
}

#[test]
fn a_flake_can_still_break_or_recover() {
    let flaky = "1Fp 1p 1p 1p 1Fp 1p 1p 1p 1p 1p";
    let broken = record(&format!("{flaky} {}", "2F ".repeat(20)));
    assert_eq!((broken.standing, broken.direction), (Standing::Regression, Direction::Rising));
    assert_eq!(broken.failing_since.unwrap().commit.unwrap(), "2");
    assert_eq!(record(&format!("{flaky} {}", "2p ".repeat(10))).standing, Standing::Flaky);
    assert_eq!(record(&format!("{flaky} {}", "2p ".repeat(100))).standing, Standing::Recovered);
}

#[test]
fn cost_is_the_length_of_the_runs_that_it_failed_in() {
    let record = record("1p 2FFp 3F 3p");
    assert_eq!((record.red_runs, record.cost_seconds), (2, 120.0));
}

#[test]
fn simulated_flakes_are_seldom_called_regressions() {
    let mut false_alarms = 0;
    for flake in 0..200 {
        let percent = 5 + flake % 66;
        let fails = |run: u64| crate::model::seed::derive(flake, "simulated", run) % 100 < percent;
        let mut story = "0Fp".to_owned();
        false_alarms += u32::from((1..=50).any(|run| {
            story.push_str(&format!(" {run}{}", if fails(run) { "F" } else { "p" }));
            record(&story).standing == Standing::Regression
        }));
    }
    assert!(false_alarms <= 1, "{false_alarms} of 200");
}
