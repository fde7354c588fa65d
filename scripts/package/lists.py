"""A release's licences and bill of materials. Cargo's tools list the crates, and we add the rest."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

Json = dict[str, Any]

LICENCE = re.compile(r"(?i)licen[cs]e|copying|notice|copyright")
GOMP_LICENCE = "GPL-3.0-or-later WITH GCC-exception-3.1"
GOMP_TEXTS = [Path("/usr/share/doc/libgomp1/copyright"), Path("/usr/share/common-licenses/GPL-3")]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def component(name: str, version: str, licence: str | None) -> Json:
    named = {"type": "library", "bom-ref": f"{name}@{version}", "name": name, "version": version}
    return {**named, "licenses": [{"expression": licence}] if licence else []}


def copy_licence(file: Path, copy: Path) -> None:
    if not file.exists():
        print(f"warning: {file} is absent; add it to {copy.parent.name}", file=sys.stderr)
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, copy)


def of_toolchain(foreign: list[str], licences: Path) -> list[Json]:
    """What is in the archive, and in no crate."""
    version = output_of("rustc", "--version").split()[1]
    sysroot = Path(output_of("rustc", "--print", "sysroot").strip())
    notice = sysroot / "share/doc/rust/COPYRIGHT-library.html"
    copy_licence(notice, licences / f"rust-std-{version}" / notice.name)
    components = [component("rust-std", version, "MIT OR Apache-2.0")]
    for library in foreign:
        name, version = library.split(".so")[0], library.split(".so.")[-1]
        components.append(component(name, version, GOMP_LICENCE if name == "libgomp" else None))
        if name == "libgomp":
            for text in GOMP_TEXTS:
                copy_licence(text, licences / f"{name}-{version}" / text.name)
    return components


def supply_licence(crate: Path, licences: Path) -> None:
    """For a crate that names its licence and ships no text of it."""
    if any(LICENCE.search(file.name) for file in crate.iterdir()):
        return
    package = tomllib.loads((crate / "Cargo.toml").read_text())["package"]
    if "Apache-2.0" in package["license"]:
        text = Path("LICENSE-APACHE").read_text()
    elif package["license"] == "MIT":
        holders = ", ".join(package.get("authors") or [f"The authors of {package['name']}"])
        terms = Path("LICENSE-MIT").read_text()
        text = f"Copyright (c) {holders}\n\n{terms[terms.index('Permission is hereby') :]}"
    else:
        sys.exit(f"{crate.name} ships no text of its licence, {package['license']}")
    (licences / crate.name).mkdir(parents=True, exist_ok=True)
    (licences / crate.name / "LICENSE").write_text(text)


def write_lists(features: str, crates: set[Path], foreign: list[str], root: Path) -> None:
    """`crates` are the folders of those compiled, and `foreign` the libraries of this system."""
    licences = root / "licences"
    for crate in crates:
        supply_licence(crate, licences)
    # cargo-about reports a crate's own licence, and not that of the C or C++ code inside it.
    for crate in (crate for crate in crates if re.search(r"-sys(-\d|$)", crate.name)):
        for file in crate.glob("**/*"):
            if file.is_file() and LICENCE.search(file.name):
                copy_licence(file, licences / crate.name / file.relative_to(crate))

    flags = [
        "--features",
        features,
        "--target",
        output_of("rustc", "--print", "host-tuple").strip(),
    ]
    output_of("cargo", "cyclonedx", *flags, "--format=json", "--spec-version=1.5")
    # It can write only beside Cargo.toml. It names our crate by the builder's folder.
    path = Path(shutil.move("airgauge.cdx.json", root))
    bill = json.loads(path.read_text().replace(Path.cwd().as_uri(), "file://."))
    bindings = next(each for each in bill["components"] if each["name"] == "llama-cpp-sys-2")
    engine = component("llama.cpp", f"as in llama-cpp-sys-2 {bindings['version']}", "MIT")
    toolchain = of_toolchain(foreign, licences)
    needs = {each["ref"]: each.setdefault("dependsOn", []) for each in bill["dependencies"]}
    needs[bindings["bom-ref"]].append(engine["bom-ref"])
    needs[bill["metadata"]["component"]["bom-ref"]] += [each["bom-ref"] for each in toolchain]
    bill["components"] += [engine, *toolchain]
    path.write_text(json.dumps(bill, indent=2) + "\n")

    listed = "".join(
        f"{each['name']} {each['version']}: "
        f"{each['licenses'][0]['expression'] if each['licenses'] else 'see its maker'}\n"
        for each in [engine, *toolchain]
    )
    settings = ["--config", "scripts/package/about.toml", "scripts/package/licences.hbs"]
    listed += output_of("cargo", "about", "generate", "--frozen", "--fail", *flags, *settings)
    (licences / "ALL.txt").write_text(listed)
