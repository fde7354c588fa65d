//! Bundles, publications and signatures.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{
    made::{reply, said},
    support::{Desk, Finished, MODEL, derived_model, sha256, skip},
};

fn flip(desk: &Desk, name: &str, at: usize) {
    let mut bytes = fs::read(desk.path(name)).unwrap();
    bytes[at] ^= 1;
    desk.write(name, bytes);
}

fn with_small_bundle(flags: &str) -> Desk {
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
    desk.write("kit.tar", &whole);
    flip(&desk, "kit.tar", memchr::memmem::find(&whole, b"Triage this").unwrap());
    assert!(desk.call("verify kit.tar").exits(1).page().contains("prompts/prompt.txt was changed"));
}

/// With one empty entry. `index` has what differs from an honest one.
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

#[test]
fn a_bundle_that_points_outside_the_store_or_is_too_large_is_refused() {
    let desk = Desk::new();
    let refused = |name: &str, kind, index, cause: &str| {
        write_bundle(&desk, index, name, kind);
        desk.call("bundle install kit.tar").refuses(&[cause]);
        assert!(!desk.path("home").exists() && !desk.path("out.txt").exists());
    };
    for name in [
        "../out.txt",
        "suites/../../out.txt",
        "/dev/null/out.txt",
        r"suites\..\out.txt",
        "runs/out.txt",
    ] {
        refused(name, tar::EntryType::Regular, json!({}), "outside");
    }
    refused("suites/link", tar::EntryType::Symlink, json!({}), "not a plain file");
    refused("models/a--b/manifest.json", tar::EntryType::Regular, json!({}), "in no repository");
    for (index, cause) in [
        (json!({"bytes": 1u64 << 60}), "MB free"),
        (json!({"format": 2}), "needs a newer airgauge"),
        (json!({"shelves": {"..": {"files": {}}}}), "is empty"),
    ] {
        refused("suites/a", tar::EntryType::Regular, index, cause);
    }
}

#[test]
fn installing_replaces_old_libraries_and_clears_what_a_killed_install_left() {
    let desk = Desk::new();
    for name in
        ["home/lib/airgauge/old.so", "home/lib/other.so", "home/.unfinished-1/installing.lock"]
    {
        desk.write(name, "");
    }
    write_bundle(&desk, json!({}), "lib/airgauge/new.so", tar::EntryType::Regular);
    desk.call("bundle install kit.tar").exits(0);
    let names = ["lib/airgauge/new.so", "lib/other.so", "lib/airgauge/old.so", ".unfinished-1"];
    assert_eq!(names.map(|name| desk.path("home").join(name).exists()), [true, true, false, false]);
}

#[test]
fn a_bundle_takes_a_folder_of_reports_named_by_their_time() {
    let desk = Desk::new();
    desk.write("scans/old/10:30.json", "{}");
    desk.call("bundle create --out kit.tar --no-program --suite scans/old/..").exits(0);
    desk.write("home/suites/scans", "");
    desk.call("bundle install kit.tar").refuses(&["scans is a file"]);
    fs::remove_file(desk.path("home/suites/scans")).unwrap();
    desk.call("bundle install kit.tar").exits(0);
    assert!(desk.path("home/suites/scans/old/10:30.json").exists());
}

#[test]
fn a_signed_run_names_each_changed_file_and_wrong_scores() {
    let desk = with_small_bundle("--sign site.key");
    desk.make_run("run", |_, label| said(label, 0.5));
    assert!(desk.call("verify run").exits(1).page().contains("would not be seen"));
    desk.call("verify run --key site.pub").exits(1);
    desk.call("sign run --key site.key").exits(0);
    assert_eq!(
        desk.call("verify run --key site.pub --json").exits(0).json()["scores"]["ots"],
        100.0
    );
    for name in
        ["run.json", "suite.jsonl", "segments.jsonl", "verdicts.jsonl", "scores.json", "SHA256SUMS"]
    {
        flip(&desk, &format!("run/{name}"), 20);
        assert!(desk.call("verify run --key site.pub").exits(1).page().contains(name), "{name}");
        flip(&desk, &format!("run/{name}"), 20);
    }
    for at in 0..fs::read(desk.path("run/SHA256SUMS.minisig")).unwrap().len() {
        flip(&desk, "run/SHA256SUMS.minisig", at);
        assert!(
            desk.call("verify run --key site.pub").exits(1).page().contains(".minisig"),
            "{at}"
        );
        flip(&desk, "run/SHA256SUMS.minisig", at);
    }
    assert!(fs::read(desk.path("run/writer.lock")).unwrap().is_empty());
    desk.call("publish run --out public.json --sign site.key").exits(0);
    for file in ["public.json", "site.key", "kit.tar"] {
        desk.call(&format!("report run --format md --out {file}")).refuses(&["is no report"]);
    }
    for command in ["sign run", "sign public.json", "publish run --out public.json"] {
        desk.call(command).refuses(&["key"]);
    }
    desk.call("sign --new-key other.key").exits(0);
    for path in ["run", "kit.tar", "public.json"] {
        desk.call(&format!("verify {path} --key site.pub")).exits(0);
        desk.call(&format!("verify {path} --key other.pub")).exits(1);
    }
    desk.call("bundle install kit.tar --key other.pub").refuses(&["signature"]);

    let honest = sha256(&desk.path("run/scores.json"));
    desk.edit("run/scores.json", |scores| scores["critical_miss_rate"] = json!(1));
    let sums = fs::read_to_string(desk.path("run/SHA256SUMS")).unwrap();
    fs::remove_file(desk.path("run/SHA256SUMS.minisig")).unwrap();
    desk.write("run/SHA256SUMS", sums.replace(&honest, &sha256(&desk.path("run/scores.json"))));
    assert!(
        desk.call("verify run")
            .exits(1)
            .page()
            .contains("critical_miss_rate as 1.0, and the records give 0.0")
    );
}

#[test]
fn minisign_verifies_our_signatures_and_we_verify_its() {
    let desk = Desk::with_suite(2);
    let minisign = |arguments: &str| {
        Command::new("minisign")
            .args(arguments.split(' '))
            .current_dir(desk.path(""))
            .output()
            .map(|output| output.status.success())
    };
    let Ok(made) = minisign("-G -W -s its.key -p its.pub") else {
        return skip("minisign is not installed");
    };
    assert!(made);
    desk.call("sign --new-key our.key").exits(0);
    desk.make_run("run", |_, label| said(label, 0.5));
    for key in ["its", "our"] {
        desk.call(&format!("sign run --key {key}.key")).exits(0);
        desk.call(&format!("publish run --out public.json --sign {key}.key")).exits(0);
        for (file, path) in [("run/SHA256SUMS", "run"), ("public.json", "public.json")] {
            assert!(minisign(&format!("-V -m {file} -p {key}.pub")).unwrap());
            fs::remove_file(desk.path(&format!("{file}.minisig"))).unwrap();
            assert!(minisign(&format!("-S -m {file} -s {key}.key")).unwrap());
            desk.call(&format!("verify {path} --key {key}.pub")).exits(0);
        }
    }
}

#[test]
fn a_marker_in_every_field_and_path_is_in_no_publication() {
    let desk = Desk::new();
    let finding = |id: &str| {
        json!({
         "id": format!("MARKER{id}"), "label": "TP", "group": "MARKER", "case": format!("MARKER{id}"), "labelled_by": "MARKER", "rule": "MARKER", "twin_of": "MARKER1",
         "source": {"file": "/MARKER"}, "duplicates": [{"id": format!("MARKER-copy{id}")}], "MARKER": "MARKER", "evidence": {"MARKER": "MARKER"},
        })
    };
    desk.write_lines("MARKER/MARKER.jsonl", ["1", "2"].map(finding));
    desk.write("MARKER/MARKER.txt", "Triage for MARKER, in JSON.");
    desk.write("MARKER/MARKER.csv", "id,label,labelled_by\nMARKER2,FP,MARKER\n");
    std::os::unix::fs::symlink(derived_model(), desk.path("MARKER/MARKER.gguf")).unwrap();
    let model = "--model MARKER/MARKER.gguf --prompt MARKER/MARKER.txt --threads 1";
    desk.call(&format!("run MARKER/MARKER.jsonl {model} --price 9 --out MARKER-triage")).exits(0);
    desk.call("score MARKER-triage --labels MARKER/MARKER.csv").exits(0);
    desk.edit("MARKER-triage/segments.jsonl", |segment| {
        (segment["hardware"]["name"], segment["seal"]) =
            (json!("MARKER"), json!({"sealed": false, "detail": "MARKER"}))
    });
    desk.write("MARKER-code/MARKER.js", "MARKER();\n");
    desk.write("MARKER.csv", "id,type,file\nMARKER,MARKER,MARKER.js\n");
    desk.call(&format!("run MARKER-code --strategy pack --reference MARKER.csv {model} --max-answer-tokens 32 --out MARKER-audit")).audited();
    desk.write_lines("suite.jsonl", [finding("1")]);
    let mut reply = reply(&desk.requests("")[0], r#"{"verdict": "TP", "reason": "MARKER"}"#);
    reply["response"]["body"]["model"] = json!("ft:MARKER");
    desk.write_lines("reply.jsonl", [reply]);
    desk.call("replies suite.jsonl --from reply.jsonl --out MARKER-vendor").exits(0);

    let published = desk.call("publish MARKER-triage MARKER-audit MARKER-vendor").exits(0);
    assert!(!published.stdout.to_lowercase().contains("marker"), "{}", published.stdout);
    assert_eq!(published.json()["runs"][0]["model"]["name"], "llama-0.1b:Q4_0");
    desk.write("public.json", published.stdout);
    assert!(
        desk.call("compare public.json").exits(0).page().contains("Published audits of own code")
    );
}

#[test]
fn publications_rank_as_their_runs_do_and_say_what_they_cannot_give() {
    let desk = Desk::with_labels([70, 10, 40]);
    for (bits, missed) in [(8, 1), (6, 2), (2, 40)] {
        desk.make_rung(bits, missed);
    }
    desk.call("publish q8 --out north.json --site North --name large").exits(0);
    desk.call("publish q2 --out south.json").exits(0);
    let ranked = |paths: &str| {
        desk.call(&format!("compare {paths} --json")).exits(0).json()["boards"][0]["runs"].take()
    };
    let (published, own) = (ranked("south.json q6 north.json"), ranked("q2 q6 q8"));
    for key in ["metrics", "profiles", "baselines", "against_baseline", "speed", "not_apart_from"] {
        assert_eq!(published[2][key], own[2][key], "{key}");
    }
    assert_eq!(
        (&published[0]["name"], &published[0]["metrics"]),
        (&Value::from("large at North"), &own[0]["metrics"])
    );
    assert!(
        desk.call("report south.json q6 north.json")
            .exits(0)
            .stdout
            .contains("no paired differences")
    );
    for command in ["compare q6 north.json --baseline q8", "report north.json --format sarif"] {
        desk.call(command).refuses(&["north.json is a publication"]);
    }
    for at in (0..fs::read(desk.path("north.json")).unwrap().len()).step_by(97) {
        flip(&desk, "north.json", at);
        desk.call("verify north.json").exits(1);
        flip(&desk, "north.json", at);
    }
    desk.edit("north.json", |whole| whole["runs"][0]["metrics"]["ots"]["value"] = json!(1));
    desk.call("compare north.json").refuses(&["changed after it was published"]);
    desk.edit("north.json", |whole| whole["format"] = json!(3));
    desk.call("compare north.json").refuses(&["needs a newer airgauge"]);
    desk.write("north.json", "{");
    desk.call("compare north.json").refuses(&["`airgauge publish`"]);
}
