//! Secrets stay where they are, and nothing passes for verified.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::{
        fd::OwnedFd,
        unix::fs::{PermissionsExt, symlink},
    },
    process::Command,
};

use serde_json::json;

use crate::{
    losses::{WRITERS, files_in, with_run},
    support::{Desk, Finished, MODEL, STORE, derived_model},
};

const KEY: &str =
    "-----BEGIN OPENSSH PRIVATE KEY-----\nPLANTED\n-----END OPENSSH PRIVATE KEY-----\n";

fn holds_planted(desk: &Desk, name: &str) -> bool {
    memchr::memmem::find(&fs::read(desk.path(name)).unwrap_or_default(), b"PLANTED").is_some()
}

#[test]
fn only_its_owner_can_read_any_file_that_is_written() {
    let desk = with_run();
    desk.write("new.csv", "id,label\nf0,Inc\n");
    desk.write("code/a.js", "eval(x);\n");
    desk.write("plan.toml", format!("suite = 'suite.jsonl'\nmodels = '{MODEL}'\nprompts = 'prompt.txt'\nshards = 2\n[settings]\nlimit = 2\nmode = 'verdict'\nthreads = 1"));
    let before = files_in(&desk);
    // Weights hold no secret, and a store is often shared.
    let writers =
        WRITERS.iter().filter(|writer| !writer.starts_with("models") || writer.contains("imatrix"));
    let others = [
        "label suite.jsonl --import new.csv",
        "score run --labels new.csv",
        "sign run --key file6",
        "sweep plan.toml",
    ];
    for command in writers
        .zip(0..)
        .map(|(writer, number)| format!("{writer} file{number}"))
        .chain(others.map(String::from))
    {
        desk.call_with_store(&command).exits(0);
    }
    // No answer fits in one token, so the audit is incomplete whatever the model says.
    desk.call_with_store(&format!(
        "run code --strategy pack --model {MODEL} --prompt prompt.txt --max-answer-tokens 1 --threads 1 --out audit"
    ))
    .exits(1);
    let printers = [
        "prompts suite.jsonl --format openai-batch --model m",
        "prompts suite.jsonl",
        "import suite.jsonl",
        "report run",
        "score run --json",
        "score run --per-finding",
    ];
    for (number, command) in printers.into_iter().enumerate() {
        let file = fs::File::create(desk.path(&format!("printed{number}"))).unwrap();
        file.set_permissions(fs::Permissions::from_mode(0o644)).unwrap();
        Finished::from(desk.command(command).stdout(file).output().unwrap()).exits(0);
    }
    let written = &files_in(&desk) - &before;
    assert!(written.len() > 45, "{written:?}");
    for name in written {
        assert_eq!(desk.path(&name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
fn planted_secrets_are_in_no_bundle_audit_benchmark_or_shape() {
    let desk = Desk::with_suite(1);
    let secrets = [
        (".env", "A=PLANTED"),
        ("conf/prod.env", "A=PLANTED"),
        ("id_rsa", KEY),
        ("conf/tls.pem", KEY),
        ("notes.txt", KEY),
        (".git-credentials", "PLANTED"),
    ];
    secrets.iter().for_each(|(name, text)| desk.write(&format!("code/{name}"), text));
    desk.write("outside", "PLANTED");
    symlink(desk.path("outside"), desk.path("code/link")).unwrap();
    // Neither a name nor a key within it hides code from an audit.
    desk.write("code/.env.js", "eval(first);\n");
    desk.write("code/app.js", "const key = `-----BEGIN RSA PRIVATE KEY-----`; eval(second);\n");
    desk.write("code/.gitignore", ".env\n");
    for arguments in ["init -q", "add -f .env app.js", "config remote.origin.url PLANTED"] {
        assert!(
            Command::new("git")
                .current_dir(desk.path("code"))
                .args(arguments.split(' '))
                .status()
                .unwrap()
                .success()
        );
    }

    let packed = desk.call("bundle create --no-program --suite code --out kit.tar").exits(0);
    assert!(packed.stdout.contains("app.js") && packed.stderr.contains("Left out (holds secrets)"));
    desk.call("bundle create --no-program --suite code/id_rsa --out key.tar")
        .refuses(&["holds secrets"]);

    symlink(derived_model(), desk.path("PLANTED.gguf")).unwrap();
    let model = "--model PLANTED.gguf --prompt prompt.txt";
    desk.call(&format!(
        "bench suite.jsonl {model} --mode verdict --threads 1 --time 0.1 --out bench.json"
    ))
    .exits(0);
    desk.write(
        "shape.json",
        desk.call(&format!("prompts suite.jsonl {model} --shape")).exits(0).stdout,
    );

    let audit = format!(
        "run code --strategy pack --model {MODEL} --prompt prompt.txt --max-answer-tokens 32 --threads 1 --out audit"
    );
    assert!(desk.call_with_store(&audit).exits(0).page().contains(".env:1"));
    desk.call("report audit --out audit.sarif").exits(0);
    let [code, facts, sarif] = ["audit/suite.jsonl", "audit/audit.json", "audit.sarif"]
        .map(|name| fs::read_to_string(desk.path(name)).unwrap());
    assert!(code.contains("eval(first)") && code.contains("eval(second)"));
    assert!(secrets.iter().all(|(name, _)| facts.contains(name)), "{facts}");
    assert_eq!(sarif.matches("Git tracks this file").count(), 1, "{sarif}");

    let made =
        files_in(&desk).into_iter().filter(|name| !name.starts_with("code") && name != "outside");
    made.for_each(|name| assert!(!holds_planted(&desk, &name), "{name}"));
}

#[test]
fn what_is_signed_needs_a_key_and_what_is_not_is_never_verified() {
    let desk = with_run();
    let verify = |arguments: &str, code| {
        let result = desk.call(&format!("verify {arguments} --json")).exits(code).json();
        json!([result["verified"], result["undamaged"]])
    };
    desk.call("sign --new-key site.key").exits(0);
    assert_eq!(verify("run", 1), json!([false, false]));
    for (sign, key) in [("", ""), ("--sign site.key", "--key site.key")] {
        desk.call(&format!("sign run {key}")).exits(0);
        desk.call(&format!("publish run --out public.json {sign}")).exits(0);
        desk.call(&format!("bundle create --no-program --suite suite.jsonl --out kit.tar {sign}"))
            .exits(0);
        let is_signed = !sign.is_empty();
        for path in ["run", "public.json", "kit.tar"] {
            assert_eq!(verify(path, is_signed.into()), json!([false, !is_signed]));
            assert_eq!(
                verify(&format!("{path} --key site.pub"), (!is_signed).into()),
                json!([is_signed, is_signed])
            );
        }
    }
    desk.call("bundle install kit.tar").refuses(&["is signed", "--key"]);
    fs::remove_file(desk.path("run/SHA256SUMS")).unwrap();
    assert!(desk.call("verify run").exits(1).page().contains("SHA256SUMS is missing"));
    assert_eq!(verify("run --key site.pub", 1), json!([false, false]));
}

#[test]
fn a_run_that_cannot_be_sealed_and_a_native_program_are_refused_unless_the_user_says_so() {
    let desk = Desk::with_suite(1);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let unsealed = |command: &str| {
        let socket = OwnedFd::from(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        let mut command = desk.command(&format!("{command} suite.jsonl --model {MODEL} --prompt prompt.txt --mode verdict --threads 1 --out out"));
        Finished::from(command.env("AIRGAUGE_HOME", &*STORE).stdin(socket).output().unwrap())
    };
    for command in ["run", "run --require-seal", "bench"] {
        unsealed(command).refuses(&["cannot be sealed", "--allow-unsealed"]);
    }
    assert!(unsealed("run --allow-unsealed").exits(0).page().contains("NOT sealed"));
    desk.call("bundle create --out kit.tar").refuses(&["--no-program", "--native-program"]);
}
