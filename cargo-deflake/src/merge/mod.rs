//! `cargo deflake merge`.

mod join;
mod roster;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::ci;
use crate::exit::{Exit, Problem};
use crate::forge::{self, FilingArgs, Forge};
use crate::history::Project;
use crate::history::hunts;
use crate::report::attachment;
use crate::report::folder::{self, OutArgs, OutFolder};
use crate::report::{Report, terminal};
use crate::sys::RealPath;
use crate::{settings, text};
use roster::{Part, Roster};

const EXAMPLES: &str = "\
Examples:
  cargo deflake merge shards --out report    join the output folders in shards/
  cargo deflake merge shards --file-issues   and open an issue for each cause";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct MergeArgs {
    /// The shards' output folders, or a folder that holds them
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    out: OutArgs,
    #[command(flatten)]
    filing: FilingArgs,
    /// Open a pull request for each patch in the reports that held
    #[arg(long, group = "to_forge", help_heading = "Forge")]
    open_pr: bool,
}

pub fn run(args: &MergeArgs) -> Result<Exit> {
    let here = std::env::current_dir()?;
    let out = args.out.folder(&here);
    let mut roster = gather(&args.folders, &out)?;
    let out = OutFolder::lock(&out)?;
    out.retire_last_hunt()?;
    copy_files(&mut roster, &out)?;
    let report = join::join(&roster);
    report.save(&out)?;
    text::say(&format!("merged {}", text::count(roster.parts.len(), "report")));
    ci::print(&terminal::render(&report, Some(out.path())));
    let project = Project::new(settings::load(&here)?, out.path().to_owned());
    hunts::remembered(&project, &project.root, &report);
    ci::publish_hunt(&project.root, &report);

    if let Some(filer) = args.filing.prepare(&here)? {
        filer.file(&report)?;
    }
    if args.open_pr {
        let forge = Forge::signed_in(&project.settings)?;
        forge::open_pull_requests(&forge, &report, out.path(), &project.root, args.filing.dry_run)?;
    }
    Ok(match report.exit() {
        Exit::Clean if report.stopped.is_some() => Exit::Incomplete,
        exit => exit,
    })
}

fn gather(given: &[PathBuf], out: &Path) -> Result<Roster, Problem> {
    let is_out = |folder: &Path| folder.real_path().is_ok_and(|it| out.real_path().is_ok_and(|out| it == out));
    let (mut parts, mut unreadable) = (Vec::new(), Vec::new());
    for path in given {
        let path = if path.ends_with(folder::REPORT) { path.parent().unwrap_or(path) } else { path };
        let mut folders = vec![path.to_owned()];
        if !path.join(folder::REPORT).exists() {
            let children = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
            let inside: Vec<_> = children.filter(|it| it.join(folder::REPORT).exists() && !is_out(it)).collect();
            if inside.is_empty() {
                unreadable.push(format!("cannot read {}: it has no {}", path.display(), folder::REPORT));
            }
            folders = inside;
            folders.sort();
        } else if is_out(path) {
            return Err(Problem::Usage(format!(
                "{} is both merged and written to; choose another --out",
                path.display()
            )));
        }
        for folder in folders {
            match Report::load(&folder) {
                Ok(report) => parts.push(Part { folder, report }),
                Err(why) => unreadable.push(why.to_string()),
            }
        }
    }
    if parts.is_empty() {
        return Err(Problem::Usage(format!("there is no report to merge: {}", text::some_of(&unreadable, 3))));
    }
    roster::check(parts, unreadable)
}

/// Copies each part's raw results, patches and logs, and points its report at the copies.
fn copy_files(roster: &mut Roster, out: &OutFolder) -> Result<()> {
    // An earlier merge's results would pass for those of a shard that is missing now.
    for old in
        (1..).map(|index| out.path().join(format!("runs/shard-{index}.jsonl"))).take(crate::shard::MOST_SHARDS as usize)
    {
        let _ = fs::remove_file(old);
    }
    for (at, Part { folder, report }) in roster.parts.iter_mut().enumerate() {
        let home = format!("shard-{}", report.shard.map_or(at + 1, |shard| shard.part.index as usize));
        if let Ok(mut journal) = File::open(folder.join(folder::JOURNAL)) {
            out.write(&format!("runs/{home}.jsonl"), |copy| Ok(io::copy(&mut journal, copy).map(drop)?))?;
        }
        for test in &mut report.tests {
            let of_fix = test.fix.iter_mut().flat_map(|fix| [&mut fix.patch, &mut fix.log]);
            for name in of_fix.chain(test.diagnosis.iter_mut().map(|diagnosis| &mut diagnosis.suggested_patch)) {
                let Some(old) = name.take() else { continue };
                match attachment::read(folder, &old) {
                    Ok(bytes) => out.write(name.insert(format!("{home}/{old}")), |copy| Ok(copy.write_all(&bytes)?))?,
                    Err(why) => roster.remarks.push(why.to_string()),
                }
            }
        }
    }
    Ok(())
}
