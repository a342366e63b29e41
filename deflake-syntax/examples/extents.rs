//! Prints the extent of each function, call and statement of the files named on stdin, for `benches/extents.py`.

use deflake_syntax::{Kind, Source};

fn main() -> std::io::Result<()> {
    for path in std::io::stdin().lines() {
        let path = path?;
        let source = Source::new(&path, std::fs::read_to_string(&path)?);
        for node in source.root().walk().filter(|node| !node.ancestors().any(|up| up.kind() == Kind::Attr)) {
            let kind = match node.kind() {
                Kind::Function => "function",
                Kind::Call => "call",
                Kind::If => "if",
                Kind::Assign => "assignment",
                Kind::Jump => "jump",
                _ => continue,
            };
            print!("{kind}:{}:{} ", node.extent().start, node.extent().end);
        }
        println!();
    }
    Ok(())
}
