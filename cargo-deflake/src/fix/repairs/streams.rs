//! Reads to the end of a message, flushes an async file, and lets a child leave its input unread.

use deflake_syntax::Language::{Python, Rust};
use deflake_syntax::{Edit, Kind, Node};

use super::{Flake, Idea, names};
use crate::fix::project::sources_of;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let is_broken_pipe = flake.test.failure.as_ref().is_some_and(|failure| failure.output.contains("BrokenPipe"));
    let fed = flake.nodes().filter(|_| is_broken_pipe).filter_map(accept_broken_pipe).collect();
    let reached = flake.project.reached_from(flake.function, 2).into_iter().flat_map(Node::calls);
    let flushed = reached.filter_map(|call| flush(flake, call)).flatten().collect();
    let read = |has_end: bool| {
        let edits = flake.nodes().filter_map(|statement| read_it_all(flake, statement, has_end)).collect();
        Idea::new("read until the whole message has come", edits)
    };
    vec![
        Idea::new("accept a broken pipe from a child that need not read its input", fed),
        Idea::new("flush the async file before it is dropped", flushed),
        read(true),
        read(false),
        Idea::new(
            "write in one piece the message that the test reads in one",
            write_at_once(flake).unwrap_or_default(),
        ),
    ]
}

fn accept_broken_pipe(statement: Node) -> Option<Edit> {
    let write = Some(statement.unwrapped()).filter(|it| *it != statement && statement.statement() == statement)?;
    (write.language() == Rust && write.name().starts_with("write") && names(write, "stdin")).then(|| {
        let check = "assert_eq!(error.kind(), std::io::ErrorKind::BrokenPipe);";
        statement.replace_statement(&format!("if let Err(error) = {} {{\n\t{check}\n}}", write.quoted()))
    })
}

/// After the last write to a file that the function opens itself.
fn flush<'a>(flake: &Flake<'a>, write: Node<'a>) -> Option<Vec<Edit>> {
    let awaited = write.parent().filter(|up| up.is(Kind::Unary, "await") && write.name().starts_with("write"))?;
    let (file, statement) = (write.receiver()?, write.statement());
    let is_last = flake.code(file).variable(file)?.uses.last() == Some(&file);
    Some(()).filter(|()| {
        is_last && flake.language == Rust && names(flake.project.follow(file), "^(File|OpenOptions|BufWriter)$")
    })?;
    let (flush, rest) =
        (format!("{}.flush().await", file.text()), &write.source()[awaited.extent().end..statement.extent().end]);
    Some(match statement.terminated() == statement.extent() {
        true if rest.is_empty() => vec![statement.suffix(&format!("?;\n{flush}"))],
        _ => vec![statement.lines_after(&format!("{flush}{rest};"))],
    })
}

/// With `has_end`, up to the newline or the length that the failed check expects. Without, until the stream is closed.
fn read_it_all<'a>(flake: &Flake<'a>, statement: Node<'a>, has_end: bool) -> Option<Edit> {
    let (name, value) = statement.binding().filter(|_| statement.statement() == statement)?;
    let (name, read) = (name.text(), value.unwrapped());
    let is_looped = statement.local_ancestors().any(|up| up.kind() == Kind::Loop);
    let argument = read.arg(0).filter(|_| matches!(read.name(), "read" | "recv") && !is_looped)?;
    let operands =
        flake.failed_checks().into_iter().filter(|check| check.is_equality()).flat_map(|check| check.operands);
    let literal = |it: &Node| {
        it.written().starts_with(['"', '\'']) || it.written().starts_with("b\"") || it.written().starts_with("b'")
    };
    let expected =
        operands.flat_map(|it| sources_of(flake.code(it), it).into_iter().take(2)).find(literal).map(Node::written);
    let is_line = |text: &str| text.trim_end_matches(['"', '\'']).ends_with("\\n") && text.matches("\\n").count() == 1;
    let expected = if has_end { Some(expected?) } else { None };
    Some(statement.replace_statement(&match flake.language {
        Rust => {
            let buffer = argument.unwrapped().only(Kind::Name)?.text();
            let head = match expected {
                Some(text) if is_line(text) => format!("while !{buffer}[..{name}].ends_with(b\"\\n\")"),
                Some(text) => format!("while {name} < {text}.len()"),
                None => "loop".to_owned(),
            };
            let next = value.quoted().replacen(argument.written(), &format!("&mut {buffer}[{name}..]"), 1);
            format!("let mut {name} = 0;\n{head} {{\n\tmatch {next} {{\n\t\t0 => break,\n\t\tmore => {name} += more,\n\t}}\n}}")
        }
        Python if read.name() == "recv" => {
            let unfinished = match expected {
                Some(text) if is_line(text) => format!("not {name}.endswith(b\"\\n\") and "),
                Some(text) => format!("len({name}) < len({text}) and "),
                None => String::new(),
            };
            format!("{name} = b\"\"\nwhile {unfinished}(more := {}):\n\t{name} += more", value.quoted())
        }
        _ => return None,
    }))
}

/// Only where the test itself reads. Code under test must cope with a message in pieces.
fn write_at_once(flake: &Flake) -> Option<Vec<Edit>> {
    flake.nodes().find(|it| it.kind() == Kind::Call && matches!(it.name(), "read" | "recv") && flake.points_at(*it))?;
    let data = |statement: Node<'_>| {
        let write = statement.unwrapped().only(Kind::Call).filter(|it| matches!(it.name(), "write_all" | "sendall"))?;
        let data = write.arg(0)?.unwrapped();
        matches!(data.kind(), Kind::List | Kind::Text)
            .then(|| (write.child(0).map(Node::compact), data.extent(), data.written().to_owned()))
    };
    flake.nodes().filter(|it| it.statement() == *it).find_map(|first| {
        let second = first.next_sibling().filter(|second| flake.points_at(first) || flake.points_at(*second))?;
        let ((writer, place, head), (other, _, tail)) = data(first).zip(data(second))?;
        let (head, closer) = head.split_at(head.len() - 1);
        let rest = match closer {
            "]" => format!(", {}", tail.strip_prefix('[')?),
            quote => tail.split_once(quote)?.1.to_owned(),
        };
        (writer == other).then(|| vec![first.splice(place, &format!("{head}{rest}")), second.remove()])
    })
}
