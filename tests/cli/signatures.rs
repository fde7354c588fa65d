//! A signed run, bundle or publication shows any change.

use std::{fs, process::Command};

use serde_json::json;

use crate::{
    bundles::with_small_bundle,
    made::said,
    support::{Desk, assert_contains, sha256, skip},
};

#[test]
fn an_unsigned_run_does_not_verify() {
    let desk = Desk::with_suite(2);
    desk.call("sign --new-key site.key").exits(0);
    desk.make_run("run", |_, label| said(label, 0.5));
    assert_contains(&desk.call("verify run").exits(1).page(), "would not be seen");
    desk.call("verify run --key site.pub").exits(1);
}

/// Makes `run`, `kit.tar` and `public.json`, each signed with `site.key`, and a second key pair.
fn with_signed_files() -> Desk {
    let desk = with_small_bundle("--sign site.key");
    desk.make_run("run", |_, label| said(label, 0.5));
    desk.call("sign run --key site.key").exits(0);
    desk.call("publish run --out public.json --sign site.key").exits(0);
    desk.call("sign --new-key other.key").exits(0);
    desk
}

#[test]
fn verifying_a_signed_run_gives_its_scores() {
    let verified = with_signed_files().call("verify run --key site.pub --json").exits(0).json();
    assert_eq!(verified["scores"]["ots"], 100.0);
}

#[test]
fn verifying_a_signed_run_names_each_changed_file() {
    let desk = with_signed_files();
    for name in
        ["run.json", "suite.jsonl", "segments.jsonl", "verdicts.jsonl", "scores.json", "SHA256SUMS"]
    {
        desk.flip_bit(&format!("run/{name}"), 20);
        assert_contains(&desk.call("verify run --key site.pub").exits(1).page(), name);
        desk.flip_bit(&format!("run/{name}"), 20);
    }
}

#[test]
fn any_changed_byte_of_a_signature_is_noticed() {
    let desk = with_signed_files();
    for at in 0..fs::read(desk.path("run/SHA256SUMS.minisig")).unwrap().len() {
        desk.flip_bit("run/SHA256SUMS.minisig", at);
        let page = desk.call("verify run --key site.pub").exits(1).page();
        assert!(page.contains(".minisig"), "{at}: {page}");
        desk.flip_bit("run/SHA256SUMS.minisig", at);
    }
}

#[test]
fn the_lock_of_a_signed_run_names_no_writer() {
    assert_eq!(with_signed_files().read("run/writer.lock"), "");
}

#[test]
fn a_report_does_not_overwrite_a_publication_a_key_or_a_bundle() {
    let desk = with_signed_files();
    for file in ["public.json", "site.key", "kit.tar"] {
        desk.call(&format!("report run --format md --out {file}")).refuses(&["is no report"]);
    }
}

#[test]
fn what_is_signed_is_not_written_again_without_a_key() {
    let desk = with_signed_files();
    for command in ["sign run", "sign public.json", "publish run --out public.json"] {
        desk.call(command).refuses(&["key"]);
    }
    for path in ["run", "public.json"] {
        desk.call(&format!("verify {path} --key site.pub")).exits(0);
    }
}

#[test]
fn a_signature_verifies_only_with_its_key() {
    let desk = with_signed_files();
    for path in ["run", "kit.tar", "public.json"] {
        desk.call(&format!("verify {path} --key site.pub")).exits(0);
        desk.call(&format!("verify {path} --key other.pub")).exits(1);
    }
}

#[test]
fn a_bundle_is_not_installed_with_another_key() {
    with_signed_files().call("bundle install kit.tar --key other.pub").refuses(&["signature"]);
}

#[test]
fn verifying_names_a_score_that_the_records_do_not_give() {
    let desk = with_signed_files();
    let honest = sha256(&desk.path("run/scores.json"));
    desk.edit("run/scores.json", |scores| scores["critical_miss_rate"] = json!(1));
    let forged = sha256(&desk.path("run/scores.json"));
    desk.write("run/SHA256SUMS", desk.read("run/SHA256SUMS").replace(&honest, &forged));
    fs::remove_file(desk.path("run/SHA256SUMS.minisig")).unwrap();
    let page = desk.call("verify run").exits(1).page();
    assert_contains(&page, "critical_miss_rate as 1.0, and the records give 0.0");
}

#[test]
fn signatures_are_interchangeable_with_those_of_minisign() {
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
