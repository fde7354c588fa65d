"""Packs the build that Cargo describes on standard input. `scripts/release` calls this."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Every Linux has the C and C++ libraries, and the driver brings its own.
PROVIDED = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda)\.so)")
LICENCE = re.compile(r"(?i)licen[cs]e|copying|notice|copyright")
GOMP_LICENCE = "GPL-3.0-or-later WITH GCC-exception-3.1"
GOMP_TEXTS = [Path("/usr/share/doc/libgomp1/copyright"), Path("/usr/share/common-licenses/GPL-3")]


def output_of(*command: str | Path, libraries: str = "") -> str:
    environment = {**os.environ, "LD_LIBRARY_PATH": libraries} if libraries else None
    return subprocess.check_output(command, text=True, env=environment)


def copy_libraries(program: Path, built: Path, root: Path) -> list[str]:
    """Returns the names of those that came from this system, and not from the build."""
    backends = list((built / "backends").glob("*.so"))
    search = ":".join([*map(str, built.glob("lib*")), os.environ.get("LD_LIBRARY_PATH", "/lib")])
    found = {backend.name: backend for backend in backends}
    needs = output_of("ldd", program, *backends, libraries=search)
    for name, path in re.findall(r"(\S+) => (/\S+|not found)", needs):
        if not PROVIDED.match(name):
            found[name] = Path(path)
    (root / "lib/airgauge").mkdir(parents=True)
    for name, path in found.items():
        shutil.copy(path, root / "lib/airgauge" / name)
    return sorted(name for name in found if not re.match("lib(ggml|llama)", name))


def component(name: str, version: str, licence: str | None, **more: Any) -> Json:
    # Older crates write a choice with a slash.
    licences = [{"expression": re.sub(" */ *", " OR ", licence)}] if licence else []
    named = {"type": "library", "bom-ref": f"{name}@{version}", "name": name, "version": version}
    return {**named, "licenses": licences, **more}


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


def describe(packages: list[Json], graph: list[Json], foreign: list[str], root: Path) -> None:
    """Writes the licences and the bill of materials."""
    refs = {package["id"]: f"{package['name']}@{package['version']}" for package in packages}
    components = []
    for package in packages:
        name, version = package["name"], package["version"]
        purl = f"pkg:cargo/{name}@{version}"
        components.append(component(name, version, package["license"], purl=purl))
        source = Path(package["manifest_path"]).parent
        # A crate that binds a C library holds that library's licence further down.
        depth = "**/*" if name.endswith(("-sys", "-sys-2")) else "*"
        for file in source.glob(depth):
            if file.is_file() and LICENCE.search(file.name):
                copy = root / "licences" / f"{name}-{version}" / file.relative_to(source)
                copy_licence(file, copy)
    bindings = next(each for each in components if each["name"] == "llama-cpp-sys-2")
    engine = component("llama.cpp", f"as in llama-cpp-sys-2 {bindings['version']}", "MIT")
    toolchain = of_toolchain(foreign, root / "licences")
    components += [engine, *toolchain]
    listed = [
        f"{each['name']} {each['version']}: "
        + next((licence["expression"] for licence in each["licenses"]), "see its maker")
        for each in components
    ]
    (root / "licences/ALL.txt").write_text("\n".join(listed) + "\n")

    own = next(each for each in components if each["name"] == "airgauge")
    edges = {
        refs[node["id"]]: [refs[each] for each in node["dependencies"] if each in refs]
        for node in graph
        if node["id"] in refs
    }
    edges[bindings["bom-ref"]].append(engine["bom-ref"])
    edges[own["bom-ref"]] += [each["bom-ref"] for each in toolchain]
    bill = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": {**own, "type": "application"}},
        "components": [each for each in components if each is not own],
        "dependencies": [{"ref": ref, "dependsOn": needs} for ref, needs in edges.items()],
    }
    (root / "airgauge.cdx.json").write_text(json.dumps(bill, indent=2) + "\n")


def main() -> None:
    features, variant = sys.argv[1:]
    messages = [json.loads(line) for line in sys.stdin]
    programs = [Path(each["executable"]) for each in messages if each.get("executable")]
    if not programs:
        raise SystemExit("The build failed")
    built = next(
        Path(each["out_dir"])
        for each in messages
        if each["reason"] == "build-script-executed" and "llama-cpp-sys" in each["package_id"]
    )
    host = output_of("rustc", "--print", "host-tuple").strip()
    flags = ["--locked", "--format-version=1", "--features", features, "--filter-platform", host]
    metadata = json.loads(output_of("cargo", "metadata", *flags))
    compiled = {each.get("package_id") for each in messages}
    packages = [each for each in metadata["packages"] if each["id"] in compiled]

    version = next(each["version"] for each in packages if each["name"] == "airgauge")
    root = programs[0].parent.parent / f"airgauge-{version}-{platform.machine()}-linux{variant}"
    shutil.rmtree(root, ignore_errors=True)
    (root / "bin").mkdir(parents=True)
    shutil.copy(programs[0], root / "bin")
    describe(packages, metadata["resolve"]["nodes"], copy_libraries(programs[0], built, root), root)
    output_of(root / "bin/airgauge", "manual", root / "share")
    for name in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"]:
        shutil.copy(name, root)
    shutil.copytree("docs", root / "docs")

    def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tarfile.open(f"{root}.tar.gz", "w:gz") as archive:
        archive.add(root, root.name, filter=without_owner)
    print(f"{root}.tar.gz")


if __name__ == "__main__":
    main()
