//! Reads names and lines from a program on Linux.

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol};

use crate::sys::{Frame, Symbol};

/// A program's debug information.
pub struct Symbols(addr2line::Loader);

impl Symbols {
    pub fn load(program: &Path) -> Option<Symbols> {
        addr2line::Loader::new(program).ok().map(Symbols)
    }

    /// The path of the static that holds `address`.
    pub fn name(&self, address: u64) -> Option<String> {
        Some(addr2line::demangle_auto(self.0.find_symbol(address)?.into(), None).into_owned())
    }

    /// The call that returns to `address`, then those that it was inlined into.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let Ok(mut frames) = self.0.find_frames(address.saturating_sub(1)) else { return Vec::new() };
        let described = std::iter::from_fn(|| frames.next().ok().flatten()).filter_map(|frame| {
            let (place, function) =
                (frame.location?, frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned())));
            Some(Frame { file: place.file?.into(), line: place.line.unwrap_or(0), function })
        });
        described.collect()
    }
}

/// The writable statics in a program's symbol table.
pub fn mutable_statics(program: &Path) -> Vec<Symbol> {
    symbols_in(program, &[".data", ".bss"])
}

pub fn functions(program: &Path) -> Vec<Symbol> {
    symbols_in(program, &[".text"])
}

fn symbols_in(program: &Path, sections: &[&str]) -> Vec<Symbol> {
    let Ok(cache) = File::open(program).map(object::ReadCache::new) else { return Vec::new() };
    let Ok(file) = object::File::parse(&cache) else { return Vec::new() };
    let wanted: Vec<_> = sections.iter().filter_map(|name| Some(file.section_by_name(name)?.index())).collect();
    let is_wanted = |symbol: &object::Symbol<_>| {
        symbol.size() > 0 && symbol.section_index().is_some_and(|index| wanted.contains(&index))
    };
    let described = file.symbols().filter(is_wanted).filter_map(|symbol| {
        let path = addr2line::demangle_auto(symbol.name().ok()?.into(), None).into_owned();
        Some(Symbol { path, address: symbol.address(), size: symbol.size() })
    });
    described.collect()
}

pub fn lacks_debug_information(program: &Path) -> bool {
    let Ok(cache) = File::open(program).map(object::ReadCache::new) else { return false };
    object::File::parse(&cache).is_ok_and(|file| file.section_by_name(".debug_line").is_none())
}
