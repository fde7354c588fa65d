//! A bundle carries airgauge, its models and its suites across an air gap, whole or not at all.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::{Desk, Finished, MODEL, assert_contains};

pub fn with_small_bundle(flags: &str) -> Desk {
    let desk = Desk::with_suite(2);
    desk.call("sign --new-key site.key").exits(0);
    desk.call(&format!(
        "bundle create --out kit.tar --no-program --suite suite.jsonl --prompt prompt.txt {flags}"
    ))
    .exits(0);
    desk
}

#[test]
fn a_bundle_runs_the_main_job_from_an_empty_store() {
    let desk = Desk::with_suite(2);
    desk.call_with_store(&format!(
        "bundle create --out kit.tar --native-program --model {MODEL} --suite suite.jsonl --prompt prompt.txt"
    ))
    .exits(0);
    for _again in 0..2 {
        desk.call("bundle install kit.tar").exits(0);
    }
    let mut installed = Command::new(desk.path("home/bin/airgauge"));
    installed.env_clear().env("AIRGAUGE_HOME", desk.path("home")).current_dir(desk.path("home"));
    installed.args(format!("run suites/suite.jsonl --prompt prompts/prompt.txt --model {MODEL} --mode verdict --threads 1 --out out --json").split(' '));
    let run = Finished::from(installed.output().unwrap()).exits(0).json()["run"].take();
    assert!(run["model"]["source_sha256"].as_str().unwrap().starts_with("5af571cb"));
}

#[test]
fn installing_does_not_overwrite_an_edited_file() {
    let desk = with_small_bundle("");
    desk.call("bundle install kit.tar").exits(0);
    desk.write("home/prompts/prompt.txt", "Edited.");
    desk.call("bundle install kit.tar").refuses(&["prompt.txt exists with other contents"]);
}

#[test]
fn any_changed_byte_or_cut_of_a_bundle_is_refused_with_nothing_changed() {
    let desk = with_small_bundle("");
    let whole = fs::read(desk.path("kit.tar")).unwrap();
    for at in (0..whole.len()).step_by(23).chain([whole.len() - 1]) {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        for damaged in [&changed[..], &whole[..at]] {
            desk.write("kit.tar", damaged);
            desk.call("bundle install kit.tar").refuses(&["kit.tar"]);
            assert!(!desk.path("home").exists(), "{at}");
        }
    }
}

#[test]
fn verifying_a_bundle_names_the_changed_file() {
    let desk = with_small_bundle("");
    let whole = fs::read(desk.path("kit.tar")).unwrap();
    desk.flip_bit("kit.tar", memchr::memmem::find(&whole, b"Triage this").unwrap());
    assert_contains(&desk.call("verify kit.tar").exits(1).page(), "prompts/prompt.txt was changed");
}

/// Writes `kit.tar` with one empty entry. `index` holds the keys that differ from an honest index.
fn write_bundle(desk: &Desk, mut index: Value, name: &str, kind: tar::EntryType) {
    let digest = |text: &str| hex::encode(<sha2::Sha256 as sha2::Digest>::digest(text));
    for (key, value) in [
        ("format", json!(1)),
        ("airgauge", json!("0")),
        ("bytes", json!(0)),
        ("shelves", json!({})),
    ] {
        index.as_object_mut().unwrap().entry(key).or_insert(value);
    }
    let index = index.to_string();
    let sums = format!("{}  bundle.json\n{}  {name}\n", digest(&index), digest(""));
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text, kind) in [
        ("SHA256SUMS", &*sums, tar::EntryType::Regular),
        ("bundle.json", &index, tar::EntryType::Regular),
        (name, "", kind),
    ] {
        let mut header = tar::Header::new_ustar();
        header.as_mut_bytes()[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_entry_type(kind);
        header.set_cksum();
        archive.append(&header, text.as_bytes()).unwrap();
    }
    desk.write("kit.tar", archive.into_inner().unwrap());
}

/// Checks that the bundle of `write_bundle` is refused, and that nothing of it is installed.
#[track_caller]
fn assert_bundle_refused(index: Value, name: &str, kind: tar::EntryType, cause: &str) {
    let desk = Desk::new();
    write_bundle(&desk, index, name, kind);
    desk.call("bundle install kit.tar").refuses(&[cause]);
    assert!(!desk.path("home").exists());
    assert!(!desk.path("out.txt").exists());
}

#[test]
fn a_bundle_that_points_outside_the_store_is_refused() {
    for name in [
        "../out.txt",
        "suites/../../out.txt",
        "/dev/null/out.txt",
        r"suites\..\out.txt",
        "runs/out.txt",
    ] {
        assert_bundle_refused(json!({}), name, tar::EntryType::Regular, "outside");
    }
}

#[test]
fn a_bundle_with_a_link_is_refused() {
    assert_bundle_refused(json!({}), "suites/link", tar::EntryType::Symlink, "not a plain file");
}

#[test]
fn a_bundle_with_a_model_file_that_its_index_lacks_is_refused() {
    let name = "models/a--b/manifest.json";
    assert_bundle_refused(json!({}), name, tar::EntryType::Regular, "in no repository");
}

#[test]
fn a_bundle_whose_index_cannot_be_followed_is_refused() {
    for (index, cause) in [
        (json!({"bytes": 1u64 << 60}), "MB free"),
        (json!({"format": 2}), "needs a newer airgauge"),
        (json!({"shelves": {"..": {"files": {}}}}), "is empty"),
    ] {
        assert_bundle_refused(index, "suites/a", tar::EntryType::Regular, cause);
    }
}

/// Installs a bundle of one library into a store that has these empty files.
fn install_library_over(files: &[&str]) -> Desk {
    let desk = Desk::new();
    for name in files {
        desk.write(name, "");
    }
    write_bundle(&desk, json!({}), "lib/airgauge/new.so", tar::EntryType::Regular);
    desk.call("bundle install kit.tar").exits(0);
    desk
}

#[test]
fn installing_replaces_only_the_libraries_of_airgauge() {
    let desk = install_library_over(&["home/lib/airgauge/old.so", "home/lib/other.so"]);
    assert!(desk.path("home/lib/airgauge/new.so").exists());
    assert!(desk.path("home/lib/other.so").exists());
    assert!(!desk.path("home/lib/airgauge/old.so").exists());
}

#[test]
fn installing_clears_what_a_killed_install_left() {
    let desk = install_library_over(&["home/.unfinished-1/installing.lock"]);
    assert!(!desk.path("home/.unfinished-1").exists());
}

fn with_bundle_of_scans() -> Desk {
    let desk = Desk::new();
    desk.write("scans/old/10:30.json", "{}");
    desk.call("bundle create --out kit.tar --no-program --suite scans/old/..").exits(0);
    desk
}

#[test]
fn a_bundle_takes_a_folder_of_reports_named_by_their_time() {
    let desk = with_bundle_of_scans();
    desk.call("bundle install kit.tar").exits(0);
    assert!(desk.path("home/suites/scans/old/10:30.json").exists());
}

#[test]
fn a_file_in_the_place_of_a_folder_stops_an_install_until_it_is_removed() {
    let desk = with_bundle_of_scans();
    desk.write("home/suites/scans", "");
    desk.call("bundle install kit.tar").refuses(&["scans is a file"]);
    fs::remove_file(desk.path("home/suites/scans")).unwrap();
    desk.call("bundle install kit.tar").exits(0);
}
