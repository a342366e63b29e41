#!/usr/bin/env python3
"""Builds the wheel, the npm packages and the archive for each target named, into dist/.

It needs maturin and npm. A Linux target also needs the ziglang package, whose linker gives binaries for glibc 2.17.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
#: Each target's platform and processor, as Node spells them.
TARGETS = {
    "x86_64-unknown-linux-gnu": ("linux", "x64"),
    "aarch64-unknown-linux-gnu": ("linux", "arm64"),
    "aarch64-apple-darwin": ("darwin", "arm64"),
    "x86_64-apple-darwin": ("darwin", "x64"),
    "x86_64-pc-windows-msvc": ("win32", "x64"),
}
LICENSES = [ROOT / "LICENSE-MIT", ROOT / "LICENSE-APACHE"]


def run(program: str, *arguments: str | Path, folder: Path = HERE) -> str:
    command = [shutil.which(program) or program, *arguments]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def common_fields() -> dict[str, str]:
    """Cargo.toml is the one place for these."""
    packages = json.loads(run("cargo", "metadata", "--no-deps", "--format-version", "1"))["packages"]
    own = next(package for package in packages if package["name"] == "cargo-deflake")
    return {key: own[key] for key in ("version", "description", "license", "repository") if own[key]}


def build_wheel(target: str, out: Path, scratch: Path) -> list[Path]:
    """Gives the programs in it, so that every package holds the same ones."""
    old_glibc = ["--zig", "--compatibility", "manylinux2014"] if "linux" in target else []
    run("maturin", "build", "--release", "--target", target, "--out", scratch, *old_glibc)
    (wheel,) = scratch.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        programs = [Path(archive.extract(name, scratch)) for name in archive.namelist() if "/scripts/" in name]
    for program in programs:
        program.chmod(0o755)
    shutil.copy(wheel, out)
    return programs


def pack_npm(manifest: dict[str, object], files: list[Path], out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for file in files + LICENSES:
            shutil.copy(file, folder)
        Path(folder, "package.json").write_text(json.dumps(manifest, indent=2))
        run("npm", "pack", "--silent", "--pack-destination", out, folder=Path(folder))


def build(target: str, fields: dict[str, str], out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        programs = build_wheel(target, out, Path(scratch))
        with tarfile.open(out / f"cargo-deflake-{target}-v{fields['version']}.tgz", "w:gz") as archive:
            for file in programs + LICENSES:
                archive.add(file, file.name)
        system, cpu = TARGETS[target]
        manifest: dict[str, object] = {"name": f"deflake-{system}-{cpu}", **fields, "os": [system], "cpu": [cpu]}
        manifest.update({"preferUnplugged": True, **({"libc": ["glibc"]} if system == "linux" else {})})
        pack_npm(manifest, [program for program in programs if program.stem == "cargo-deflake"], out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    arguments = parser.parse_args()
    fields, out = common_fields(), arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    for target in arguments.targets:
        build(target, fields, out)
    manifest: dict[str, object] = {
        "name": "deflake",
        **fields,
        "bin": {"deflake": "deflake.cjs", "cargo-deflake": "deflake.cjs"},
        "engines": {"node": ">=18"},
        "optionalDependencies": {f"deflake-{system}-{cpu}": fields["version"] for system, cpu in TARGETS.values()},
    }
    pack_npm(manifest, [HERE / "npm/deflake.cjs", ROOT / "README.md"], out)


if __name__ == "__main__":
    main()
