//! `cargo deflake report`: one HTML page that needs no other file and no network.

mod data;

use std::path::PathBuf;

use anyhow::Result;

use crate::ci;
use crate::exit::{Exit, Problem};
use crate::history::Project;
use crate::quarantine::Quarantine;
use crate::report::Report;
use crate::report::folder::{self, OutArgs, write_whole};
use crate::text;

const PAGE: &str = "report.html";
/// Only a file that has this line is ever replaced.
const SIGNATURE: &str = r#"<meta name="generator" content="deflake">"#;

const EXAMPLES: &str = "\
Examples:
  cargo deflake report                      write report.html to the output folder
  cargo deflake report --html flakes.html   write it elsewhere";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// Where to write the page [default: report.html in the output folder]
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    out: OutArgs,
}

pub fn run(args: ReportArgs) -> Result<Exit> {
    let project = Project::here(&args.out)?;
    let hunt = project.out.join(folder::REPORT).exists().then(|| Report::load(&project.out)).transpose()?;
    let (quarantine, history) = (Quarantine::load(&project.root)?, project.history()?);
    let view = history.view()?;
    if hunt.is_none() && view.runs.is_empty() && quarantine.entries().is_empty() {
        let why = format!(
            "{} holds no hunt and no history; hunt or run the gate first, or pass --out",
            project.out.display()
        );
        return Err(Problem::Usage(why).into());
    }
    let path = args.html.unwrap_or_else(|| {
        project.make_out_folder();
        project.out.join(PAGE)
    });
    if std::fs::read(&path).is_ok_and(|old| !old.is_empty() && !String::from_utf8_lossy(&old).contains(SIGNATURE)) {
        let why = format!("{} was not written by deflake; move it, or choose another --html", path.display());
        return Err(Problem::Usage(why).into());
    }
    let data = ci::masked(data::gather(&project, hunt.as_ref(), &quarantine, &view)?);
    write_whole(&path, |file| Ok(file.write_all(html(&data).as_bytes())?))?;
    if let Some(hunt) = &hunt {
        ci::publish_hunt(&project.root, hunt);
    }
    ci::publish(&project.root, &data::history_summary(&view)?, &[]);
    text::print(&path.display().to_string());
    Ok(Exit::Clean)
}

fn html(data: &serde_json::Value) -> String {
    // With no `<` in it, the data cannot end its element. The script only ever sets text.
    let data = data.to_string().replace('<', "\\u003c");
    let scripts =
        [include_str!("dom.js"), include_str!("sections.js"), include_str!("grid.js"), include_str!("page.js")];
    include_str!("page.html")
        .replacen("/* style */", include_str!("page.css"), 1)
        .replacen("/* script */", &scripts.map(without_module_syntax).concat(), 1)
        .replacen("\"data goes here\"", &data, 1)
}

/// The scripts are modules so that they can be checked. A page opened from disk cannot import, so they are joined.
fn without_module_syntax(script: &str) -> String {
    let lines = script.lines().filter(|line| !line.starts_with("import "));
    lines.map(|line| format!("{}\n", line.strip_prefix("export ").unwrap_or(line))).collect()
}
