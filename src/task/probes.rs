//! Synthetic findings that every local run answers at its start. The same answers on another
//! engine, build or device show that a policy's threshold means the same there.
//!
//! Policies hold answers to these very texts, so they change only with the task's version. They are
//! doubtful on purpose: a probability near 0 or 1 hardly moves.

pub const PROBES: [&str; 4] = [
    r#"{"rule":"Remote admin tool","image":"C:\\Temp\\psexec.exe"}"#,
    r#"{"rule":"Failed logins, then success","attempts":9}"#,
    r#"{"rule":"New cron job","command":"curl -s 192.0.2.7/up"}"#,
    r#"{"rule":"Unsigned driver","file":"vendor_usb.sys"}"#,
];
