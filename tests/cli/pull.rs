//! Pulls from a hub that the test itself serves on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{Desk, Finished};

const FILE: &str = "home/models/lab--tiny/tiny-Q4_0.gguf";

fn weights() -> Vec<u8> {
    (0..200_000u32).map(|index| (index % 251) as u8).collect()
}

#[derive(Default)]
struct State {
    head: &'static str,
    breaks_off: bool,
    corrupts: bool,
    ignores_ranges: bool,
    /// The path and the first byte of each download.
    downloads: Vec<(String, usize)>,
}

struct Hub {
    desk: Desk,
    endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Hub {
    fn serve(state: State) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { head: "first", ..state }));
        let shared = state.clone();
        std::thread::spawn(move || {
            listener
                .incoming()
                .for_each(|stream| respond(&stream.unwrap(), &mut shared.lock().unwrap()));
        });
        Self { desk: Desk::new(), endpoint, state }
    }

    fn pull(&self, model: &str) -> Finished {
        let mut command = self.desk.command(&format!("models pull {model}"));
        command
            .env("HF_ENDPOINT", &self.endpoint)
            .env("NO_PROXY", "127.0.0.1")
            .env_remove("HF_TOKEN");
        command.output().unwrap().into()
    }

    fn set(&self, head: &'static str) {
        let mut state = self.state.lock().unwrap();
        (state.head, state.breaks_off, state.corrupts) = (head, false, false);
    }
}

fn respond(mut stream: &TcpStream, state: &mut State) {
    let request: Vec<_> = BufReader::new(stream)
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let path = request[0].split(' ').nth(1).unwrap();
    let range = request.iter().find_map(|line| {
        line.to_lowercase().strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok()
    });
    let from = range.filter(|_| !state.ignores_ranges).unwrap_or(0);
    let lfs = json!({"oid": hex::encode(Sha256::digest(weights()))});
    let entry = |name| json!({"type": "file", "path": name, "size": 200_000, "lfs": lfs});

    let mut body = if path.contains("/revision/") {
        json!({"sha": state.head}).to_string().into_bytes()
    } else if path.contains("/tree/") {
        json!(
            ["tiny-Q4_0.gguf", "tiny-BF16.gguf", "mmproj-Q4_0.gguf", "../escape-Q4_0.gguf"]
                .map(entry)
        )
        .to_string()
        .into_bytes()
    } else {
        state.downloads.push((path.to_owned(), from));
        weights().split_off(from)
    };
    let (status, length) = (if from > 0 { 206 } else { 200 }, body.len());
    if path.contains("/resolve/") {
        body[9] ^= u8::from(state.corrupts);
        body.truncate(if state.breaks_off { 70_000 } else { length });
    }
    write!(stream, "HTTP/1.1 {status} OK\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")
        .unwrap();
    stream.write_all(&body).unwrap();
}

#[test]
fn a_broken_pull_is_no_model_and_resumes_at_its_pinned_revision() {
    for (ignores_ranges, resumed_at) in [(false, 70_000), (true, 0)] {
        let hub = Hub::serve(State { breaks_off: true, ignores_ranges, ..State::default() });
        hub.pull("lab/tiny:Q4_0").refuses(&["broke off", "resume"]);
        hub.desk
            .call("run demo --model lab/tiny:Q4_0 --out out")
            .refuses(&["models pull lab/tiny:Q4_0"]);

        hub.set("second");
        hub.pull("lab/tiny:Q4_0").exits(0);
        hub.pull("lab/tiny:Q4_0").exits(0);
        let path = "/lab/tiny/resolve/first/tiny-Q4_0.gguf".to_owned();
        assert_eq!(hub.state.lock().unwrap().downloads, [(path.clone(), 0), (path, resumed_at)]);
        assert!(fs::read(hub.desk.path(FILE)).unwrap() == weights());
        hub.desk.call("models verify lab/tiny").exits(0);
        hub.pull("lab/tiny:Q4_0 --revision main").refuses(&["holds revision first"]);
    }
}

#[test]
fn a_download_with_the_wrong_digest_is_discarded_and_a_damaged_file_is_pulled_again() {
    let hub = Hub::serve(State { corrupts: true, ..State::default() });
    hub.pull("lab/tiny:Q4_0").refuses(&["tiny-Q4_0.gguf", "SHA-256"]);
    assert!(!hub.desk.path(FILE).exists());
    hub.set("first");
    hub.pull("lab/tiny:Q4_0").exits(0);
    hub.desk.write(FILE, "cut");
    assert!(hub.desk.call("models verify").exits(1).stdout.contains("ends at byte 3"));
    hub.pull("lab/tiny:Q4_0").exits(0);
    hub.desk.call("models verify").exits(0);
}

#[test]
fn a_quantization_that_the_repository_lacks_gets_its_source_or_else_a_list() {
    let hub = Hub::serve(State::default());
    hub.pull("lab/tiny:UD-Q2_K_XL").refuses(&["tiny-Q4_0", "tiny-BF16"]);
    assert!(hub.pull("lab/tiny:Q2_K").exits(0).stderr.contains("derived from BF16"));
    hub.desk.call("models quantize lab/tiny:Q2_K").refuses(&["tiny-BF16.gguf", "not a GGUF file"]);
}
