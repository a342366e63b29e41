//! Port 0 in place of a fixed port.

use deflake_syntax::Language::{Go, JavaScript, Python, Rust};
use deflake_syntax::{Edit, Kind, Node};

use super::{Flake, Idea, free_name};

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let idea = |port: &str| {
        let functions = flake.everyone().into_iter().flat_map(|test| flake.project.test_code_of(test));
        let edits = functions.filter_map(|function| free_port(flake, function, port)).flatten().collect();
        Idea::new(format!("listen on port 0, so that the system picks a free port in place of {port}"), edits)
    };
    flake.shared("port:").map(idea).collect()
}

/// The first mention becomes 0. Any later one must ask the listener.
fn free_port<'a>(flake: &Flake<'a>, function: Node<'a>, port: &str) -> Option<Vec<Edit>> {
    let address = format!(":{port}");
    let is_port = |node: &Node<'a>| {
        let value = flake.project.follow(*node);
        let is_declared = flake.code(*node).variable(*node).is_some_and(|it| it.declared == *node);
        let is_it = (value.kind() == Kind::Number && value.text().replace('_', "") == port)
            || (value.kind() == Kind::Text && value.text().contains(&address));
        // A local variable is judged where it is used.
        is_it && !is_declared && node.statement().binding().is_none_or(|(_, bound)| bound != *node)
    };
    let mentions: Vec<Node> = function.body().walk().filter(is_port).collect();
    let (&first, later) = mentions.split_first()?;
    let (binding, value) = (first.statement(), flake.project.follow(first));
    let mut edits = vec![first.replace(&if value.kind() == Kind::Text {
        value.written().replace(&address, ":0")
    } else {
        "0".to_owned()
    })];
    let call = first.local_ancestors().find(|up| {
        up.kind() == Kind::Call
            && (up.name().ends_with("Server") || matches!(up.name(), "bind" | "Listen" | "listen" | "create_server"))
    });
    let bound = || Some(binding.child(0)?.walk().find(|it| it.kind() == Kind::Name)?.text());
    for &mention in later {
        let (call, value) = (call.filter(|_| !binding.contains(mention))?, flake.project.follow(mention));
        let number = match (flake.language, call.name()) {
            (Rust, _) => {
                let name = free_name(function, &["addr", "address"])?;
                edits.push(binding.lines_after(&format!("let {name} = {}.local_addr().unwrap();", bound()?)));
                let whole =
                    mention.parent().filter(|up| up.kind() == Kind::List).or(value.only(Kind::Text).map(|_| mention));
                if let Some(whole) = whole.filter(|_| !value.text().contains('/')) {
                    edits.push(whole.replace(name));
                    continue;
                }
                format!("{name}.port()")
            }
            (Python, "bind") => format!("{}.getsockname()[1]", call.receiver()?.written()),
            (Python, "create_server") => format!("{}.getsockname()[1]", bound()?),
            (Python, _) => format!("{}.server_address[1]", bound()?),
            (Go, _) if value.kind() == Kind::Text => {
                let (scheme, rest) = value.text().split_once(&address)?;
                let scheme = scheme.split_once("//").map_or(String::new(), |(scheme, _)| format!("\"{scheme}//\" + "));
                let rest = if rest.is_empty() { String::new() } else { format!(" + \"{rest}\"") };
                edits.push(mention.replace(&format!("{scheme}{}.Addr().String(){rest}", bound()?)));
                continue;
            }
            (JavaScript, _) if function.path().trim_end_matches('x').ends_with("ts") => {
                let server = call.receiver()?.only(Kind::Name).map(Node::text).or_else(bound)?;
                format!("({server}.address() as {{ port: number }}).port")
            }
            (JavaScript, _) => {
                format!("{}.address().port", call.receiver()?.only(Kind::Name).map(Node::text).or_else(bound)?)
            }
            _ => return None,
        };
        let spliced = |hole: &str| value.text().replace(&address, &format!(":{hole}"));
        edits.push(mention.replace(&match (value.kind(), flake.language) {
            (Kind::Text, Rust) => format!("&format!(\"{}\", {number})", spliced("{}")),
            (Kind::Text, Python) => format!("f{}", value.literal(&spliced(&format!("{{{number}}}")))),
            (Kind::Text, _) => format!("`{}`", spliced(&format!("${{{number}}}"))),
            _ => number,
        }));
    }
    // A local variable that held the port is no longer needed.
    let local = flake.code(first).variable(first).map(|it| it.declared.statement()).filter(|it| function.contains(*it));
    Some(edits.into_iter().chain(local.map(Node::remove)).collect())
}
