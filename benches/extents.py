#!/usr/bin/env python3
"""Checks the extents in deflake's syntax tree against tree-sitter's, over folders of published code.

An edit replaces an extent, so one that is not a whole node of the real parser's would break the file. Files that
tree-sitter itself cannot parse are left out. It needs the packages `tree-sitter` and `tree-sitter-LANGUAGE` from PyPI,
and `cargo build --release -p deflake-syntax --example extents`.
"""

import argparse
import importlib
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

GRAMMARS = {
    ".rs": ("rust", "language"),
    ".py": ("python", "language"),
    ".go": ("go", "language"),
    ".js": ("javascript", "language"),
    ".ts": ("typescript", "language_typescript"),
}
LARGEST_FILE = 200_000
# tree-sitter leaves these unparsed, and deflake reads the code in them.
OPAQUE = {"token_tree", "macro_definition"}


def code_end(node: Any) -> int:
    """A Python block takes the comments after its last statement."""
    while parts := [child for child in node.children if "comment" not in child.type]:
        node = parts[-1]
    return int(node.end_byte)


def real_extents(root: Any, text: bytes) -> tuple[set[tuple[int, int]], list[range]]:
    """Every node, also without its semicolon, and from the attributes or modifiers that are its siblings."""
    extents, opaque, waiting = set(), [], [root]
    while waiting:
        node = waiting.pop()
        starts, earlier = {node.start_byte}, node.prev_sibling
        while earlier and (earlier.type in ("attribute_item", "decorator") or "comment" in earlier.type):
            starts.add(earlier.start_byte)
            earlier = earlier.prev_sibling
        for end in (node.end_byte, code_end(node)):
            extents |= {(start, end - cut) for start in starts for cut in {0, int(text[end - 1 : end] == b";")}}
        # deflake reads `elif` as an `if` of its own, which holds the later branches.
        if node.type == "elif_clause":
            extents.add((node.start_byte, code_end(node.parent)))
        if node.type in OPAQUE:
            opaque.append(range(node.start_byte, node.end_byte))
        waiting.extend(node.children)
    return extents, opaque


def compare(example: Path, files: list[Path], suffix: str, shown: int) -> Counter[str]:
    library = importlib.import_module("tree_sitter")
    name, entry = GRAMMARS[suffix]
    parser = library.Parser(library.Language(getattr(importlib.import_module(f"tree_sitter_{name}"), entry)()))
    names = "".join(f"{file}\n" for file in files)
    lines = subprocess.run([example], input=names, capture_output=True, text=True, check=True).stdout.splitlines()
    tally: Counter[str] = Counter()
    for file, line in zip(files, lines, strict=True):
        text = file.read_bytes()
        root = parser.parse(text).root_node
        if root.has_error:
            continue
        real, opaque = real_extents(root, text)
        nodes = [(kind, int(start), int(end)) for kind, start, end in (word.split(":") for word in line.split())]
        nodes = [node for node in nodes if not any(node[1] in part for part in opaque)]
        wrong = [node for node in nodes if node[1:] not in real]
        if wrong and tally["files with one"] < shown:
            kind, start, end = wrong[0]
            print(f"  {file}: {kind} {text[start:end][:70]!r} ... {text[start:end][-30:]!r}")
        tally.update({"files": 1, "extents": len(nodes), "wrong": len(wrong), "files with one": bool(wrong)})
    return tally


def is_readable(file: Path) -> bool:
    return file.is_file() and file.stat().st_size < LARGEST_FILE and "\ufffd" not in file.read_text(errors="replace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=Path, help="the built example `extents`")
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--files", type=int, default=1000, help="the most files of each language, evenly spread")
    parser.add_argument("--show", type=int, default=5, help="how many wrong extents to print for each language")
    args = parser.parse_args()
    for suffix in GRAMMARS:
        found = sorted(file for folder in args.folders for file in folder.rglob(f"*{suffix}"))
        found = [file for file in found if not file.name.endswith((".d.ts", ".min.js"))]
        files = [file for file in found[:: len(found) // args.files + 1] if is_readable(file)]
        tally = compare(args.example.resolve(), files, suffix, args.show)
        print(suffix, ", ".join(f"{what} {count}" for what, count in tally.items()), flush=True)


if __name__ == "__main__":
    main()
