//! Sorts at the place where an arbitrary order gets into a result: a folder's listing, or text joined from a hash map.
//!
//! That place is often in the code under test. There, callers see the same disorder that the test saw.

use super::{Edit, Flake, Idea, Site};
use crate::model::Language::{Go, JavaScript, Python, Rust};
use crate::report::Cause;
use crate::source::Source;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let is_listing = flake.diagnosis.cause == Cause::DirOrder;
    let idea = |site: Site| {
        let edits = if is_listing { listing(site) } else { hashed(site) }?;
        let what = if is_listing { "the folder's listing" } else { "what comes out of a hash map or set" };
        Some(Idea::new(
            format!("sort {what} in {}, so that its result is the same every time", site.function.name),
            edits,
        ))
    };
    [flake.site].into_iter().chain(flake.project.reached_from(flake.site, 3)).filter_map(idea).collect()
}

fn listing(site: Site) -> Option<Vec<Edit>> {
    let source = site.source;
    let call = |regex| {
        site.find(regex)
            .into_iter()
            .find(|found| !source.code[..found.start()].ends_with("sorted("))
            .map(|found| found.start()..(source.inside(found.end() - 1).end + 1).min(source.code.len()))
    };
    match source.language {
        Python => {
            let call = call(r"\b(os\.listdir|glob\.i?glob|[\w.]+\.(iterdir|r?glob))\(")?;
            Some(vec![Edit::replace(source, call.clone(), &format!("sorted({})", source.at(&call)))])
        }
        JavaScript => Some(vec![Edit::insert(source, call(r"\breaddirSync\(")?.end, ".sort()")]),
        Rust => {
            let found =
                site.find(r"\bfor (\w+) in ((?:\w+::)*read_dir\(.*\))(\?|\.unwrap\(\)) \{").into_iter().next()?;
            let (entry, check, entries) = (found.text(1), found.text(3), site.free_name(&["entries", "listing"])?);
            let head = format!(
                "let mut {entries} = {}{check}.collect::<Result<Vec<_>, _>>(){check};\n{entries}.sort_by_key(|entry| entry.file_name());\nfor {entry} in {entries} {{",
                found.text(2)
            );
            let mut edits = vec![Edit::replace(source, found.span(0), &head)];
            for used in source
                .find(&format!(r"(let {entry} = )?\b{entry}(\?|\.unwrap\(\))(;)?"), &source.inside(found.end() - 1))
            {
                let is_only_unwrapping = !used.span(1).is_empty() && !used.span(3).is_empty();
                edits.push(if is_only_unwrapping {
                    Edit::remove_lines(source, &used.span(0))
                } else {
                    Edit::replace(source, used.span(2), "")
                });
            }
            Some(edits)
        }
        _ => None,
    }
}

fn hashed(site: Site) -> Option<Vec<Edit>> {
    let source = site.source;
    match source.language {
        Python => {
            let joined = site.find(r"(?:\.join|\blist)\((?:\{|set\()").into_iter().next()?;
            let open = joined.start() + joined.text(0).find('(')?;
            let (set, is_list) = (source.inside(open), joined.text(0).starts_with("list"));
            Some(vec![match is_list {
                true => Edit::replace(source, joined.start()..open, "sorted"),
                false => Edit::replace(source, set.clone(), &format!("sorted({})", source.at(&set))),
            }])
        }
        Rust if source.has(r"\bHash(Map|Set)\b", &source.whole()) => site.statements().iter().find_map(|statement| {
            let list = source.first(
                r"(?s)^let (mut )?(\w+)\b.*\.(?:iter|into_iter|keys|values)\(\).*\.collect(?:::<Vec<\w+>>)?\(\);$",
                statement,
            )?;
            let name = list.text(2);
            let mut edits = vec![Edit::insert(source, statement.end, &format!("\n{name}.sort();"))];
            edits.extend(list.span(1).is_empty().then(|| Edit::insert(source, list.span(2).start, "mut ")));
            Some(edits)
                .filter(|_| site.has(&format!(r"\b{name}\.(join|concat)\(")) && !site.has(&format!(r"\b{name}\.sort")))
        }),
        Go if !site.has(r"\b(sort|slices)\.") => go(site),
        _ => None,
    }
}

/// A list of strings or integers that a loop fills is sorted right after that loop.
fn go(site: Site) -> Option<Vec<Edit>> {
    let source = site.source;
    let (end, list, item) = site.statements().iter().find_map(|statement| {
        let list = source.first(r"(?s)^for [\w, ]+:= range .*?\b(\w+) = append\(", statement)?.text(1);
        let declared = format!(r"\b{list}\b(?: := (?:make\()?| )\[\](string|int)\b");
        Some((statement.end, list, source.first(&declared, &site.function.span)?.text(1)))
    })?;
    let imports = |package: &str| source.text.contains(&format!("\"{package}\""));
    let sort = match item {
        _ if imports("slices") => "slices.Sort",
        "int" => "sort.Ints",
        _ => "sort.Strings",
    };
    let import = if imports("slices") || imports("sort") { None } else { Some(go_import(source, "sort")?) };
    Some(import.into_iter().chain([Edit::insert(source, end, &format!("\n{sort}({list})"))]).collect())
}

/// In its place among the standard library's, as gofmt would have it.
fn go_import(source: &Source, package: &str) -> Option<Edit> {
    let line = format!("\"{package}\"");
    let Some(block) = source.first(r"(?m)^import \(", &source.whole()) else {
        let clause = source.first(r"(?m)^package \w+", &source.whole())?;
        return Some(Edit::insert(source, clause.end(), &format!("\n\nimport {line}")));
    };
    let others = source.strings(&source.inside(block.end() - 1));
    let earlier = others.iter().take_while(|other| source.at(other) < line.as_str() && !source.at(other).contains('.'));
    Some(match earlier.last() {
        Some(earlier) => Edit::insert(source, earlier.end, &format!("\n{line}")),
        None => Edit::insert(source, block.end(), &format!("\n\t{line}")),
    })
}
