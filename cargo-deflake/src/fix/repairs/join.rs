//! Waits for the thread, task or child that a sleep stands in for.

use deflake_syntax::Language::{Python, Rust};
use deflake_syntax::{Edit, Kind, Node};

use super::{Flake, Idea, free_name, names, poll};

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let joined = poll::sleeps(flake, true).into_iter().filter_map(|sleep| join(flake, sleep.statement()));
    joined.map(|edits| Idea::new("wait for the work to end, in place of sleeping", edits)).collect()
}

fn join<'a>(flake: &Flake<'a>, sleep: Node<'a>) -> Option<Vec<Edit>> {
    let earlier = sleep.parent()?.children().take_while(|statement| *statement != sleep);
    let (mut edits, mut joins) = (Vec::new(), Vec::new());
    for statement in earlier {
        let call = statement.binding().map_or(statement, |(_, value)| value).unwrapped();
        let started = call.receiver().filter(|_| call.name() == "start").map(|thread| flake.project.follow(thread));
        let bound = statement.binding().map(|(name, _)| name).or(started.and(call.receiver()));
        let ends = |later: &Node| {
            let last = later.unwrapped();
            let on =
                if later.kind() == Kind::Unary && last.kind() == Kind::Name { Some(last) } else { last.receiver() };
            (last.kind() == Kind::Name || matches!(last.name(), "join" | "wait"))
                && on.zip(bound).is_some_and(|(on, it)| on.text() == it.text())
        };
        // If the test waits for it later anyway, that can come first, unless the test has yet to tell it to stop.
        if let Some(later) = sleep
            .later_statements()
            .take_while(|it| it.binding().is_some() || ends(it) || flake.code(sleep).check(*it).is_some())
            .find(ends)
        {
            joins.push(format!("{}{}", later.quoted(), later.semicolon()));
            edits.push(later.remove());
            continue;
        }
        let work: Vec<Node> = flake.project.definitions(call);
        let is_endless = |node: &Node| node.walk().any(|it| it.kind() == Kind::Loop) || names(*node, "daemon|forever");
        let result = work.first().map_or("", |function| function.result_type());
        let wait = match flake.language {
            _ if [statement].iter().chain(&work).chain(&started).any(is_endless) => continue,
            Rust if call.chain().take(2).eq(["spawn", "thread"]) => ".join().unwrap();",
            Rust if call.name().starts_with("spawn") && names(call.child(0)?, "^(tokio|task)$") => ".await.unwrap();",
            Rust if result.contains("JoinHandle") && !result.contains('(')
                || result.ends_with("JoinHandle<()>") && !result.starts_with('(') =>
            {
                if work[0].source().contains("thread::") { ".join().unwrap();" } else { ".await.unwrap();" }
            }
            Python if started.is_some_and(|it| matches!(it.name(), "Thread" | "Timer" | "Process")) => {
                ".join(timeout=10)"
            }
            _ => continue,
        };
        let name = match bound {
            Some(name) => Some(name.text()).filter(|name| !name.starts_with('_'))?,
            None if joins.is_empty() => free_name(sleep.function()?, &["worker", "handle"])
                .inspect(|name| edits.push(statement.prefix(&format!("let {name} = "))))?,
            None => return None,
        };
        joins.push(format!("{name}{wait}"));
    }
    joins.first()?;
    edits.push(sleep.replace_statement(&joins.join("\n")));
    Some(edits)
}
