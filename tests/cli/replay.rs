//! Scoring in the order of time: each period is answered from the labels before it.

use serde_json::{Value, json};

use crate::{
    made::said,
    precedent::{alert, harmless, learned_from, with},
    support::{Desk, assert_contains, assert_lacks, shared_data},
};

/// Makes the threat of a day. Each has its own host and text, so that each is a separate attack.
fn threat(day: usize) -> Value {
    let name = ["ash", "birch", "cedar", "elm", "fir", "oak"][day - 1];
    let threat = alert("shell", &format!("curl evil {name}"), day, 5);
    with(with(threat, "host", name), "label", "TP")
}

/// Six days, each with 24 harmless alerts and a threat.
fn history() -> Vec<Value> {
    harmless(1..=6).into_iter().chain((1..=6).map(threat)).collect()
}

/// Makes a desk with the run `learned`, of `suite.jsonl`.
fn learn(alerts: impl IntoIterator<Item = Value>, flags: &str) -> Desk {
    let desk = Desk::new();
    desk.write_lines("suite.jsonl", alerts);
    desk.call(&format!("learn suite.jsonl --out learned {flags}")).exits(0);
    desk
}

fn day_of(record: &Value) -> usize {
    record["id"].as_str().unwrap().split('-').nth(1).unwrap().parse().unwrap()
}

/// The id, the verdict and the probabilities of each answer that `learn` gave for these days.
fn answers(desk: &Desk, days: std::ops::RangeInclusive<usize>) -> Vec<[Value; 3]> {
    let mut records = desk.lines("learned/verdicts.jsonl");
    records.retain(|record| days.contains(&day_of(record)));
    assert!(!records.is_empty());
    let answer = |record: &Value| ["id", "verdict", "probabilities"].map(|key| record[key].clone());
    records.iter().map(answer).collect()
}

#[track_caller]
fn verdict(desk: &Desk, run: &str, id: &str) -> Value {
    let records = desk.lines(&format!("{run}/verdicts.jsonl"));
    records.iter().find(|record| record["id"] == id).unwrap()["verdict"].clone()
}

/// The periods of the replay in the run `learned`.
fn periods(desk: &Desk) -> Vec<Value> {
    desk.read_json("learned/run.json")["learning"]["replay"]["periods"].as_array().unwrap().clone()
}

fn column(periods: &[Value], key: &str) -> Value {
    periods.iter().map(|period| period[key].clone()).collect()
}

#[test]
fn findings_with_times_are_replayed_by_default() {
    for method in ["words", "precedent"] {
        let usual = learn(history(), &format!("--method {method}"));
        let by_time = learn(history(), &format!("--method {method} --hold-out time"));
        assert_eq!(answers(&usual, 1..=6), answers(&by_time, 1..=6));
        assert_eq!(periods(&usual), periods(&by_time));
        assert_eq!(usual.read_json("learned/run.json")["learning"]["hold_out"], "time");
    }
}

#[test]
fn no_label_teaches_the_answers_of_its_own_day_or_of_an_earlier_one() {
    let relabelled = history().into_iter().map(|alert| {
        let is_changed = day_of(&alert) == 5 && alert["rule"] == "backup";
        if is_changed { with(alert, "label", "TP") } else { alert }
    });
    for method in ["--method words", "--method precedent"] {
        let before = learn(history(), method);
        let after = learn(relabelled.clone(), method);
        assert_eq!(answers(&before, 2..=5), answers(&after, 2..=5));
        assert_ne!(answers(&before, 6..=6), answers(&after, 6..=6));
    }
}

#[test]
fn the_order_of_the_file_does_not_change_the_replay() {
    let forwards = periods(&learn(history(), ""));
    let backwards = periods(&learn(history().into_iter().rev(), ""));
    for key in ["period", "alerts", "open", "incidents", "threats_closed"] {
        assert_eq!(column(&forwards, key), column(&backwards, key));
    }
}

#[test]
fn the_rows_of_the_table_add_up() {
    let familiar_threat = with(harmless(5..=5).remove(0), "id", "backup-5-again");
    let desk = Desk::new();
    desk.write_lines(
        "suite.jsonl",
        history().into_iter().chain([with(familiar_threat, "label", "TP")]),
    );
    let learned = desk.call("learn suite.jsonl --out learned").exits(0);
    let is_row = |line: &&str| line.starts_with("  2024-03-") || line.starts_with("  In all");
    let numbers = |line: &str| -> [usize; 7] {
        let numbers = line.split_whitespace().filter_map(|cell| cell.parse().ok());
        Vec::from_iter(numbers).try_into().unwrap()
    };
    let mut rows = Vec::from_iter(learned.stdout.lines().filter(is_row).map(numbers));
    for [alerts, closed, spot_checks, open, ..] in &rows {
        assert_eq!(*alerts, closed + spot_checks + open);
    }
    let total = rows.pop().unwrap();
    assert_eq!(
        total,
        std::array::from_fn(|place| rows.iter().map(|row| row[place]).sum::<usize>())
    );
    // Five threats are new, and after the sixth the twelve backups of the last day stay open.
    let [alerts, _, _, open, incidents, threats, threats_closed] = total;
    assert_eq!([alerts, open, incidents, threats, threats_closed], [126, 17, 17, 6, 1]);
}

#[test]
fn calibrate_shows_the_replay_that_learn_showed() {
    let desk = learned_from(history());
    desk.call("calibrate learned --out policy.json").exits(0);
    assert_eq!(desk.read_json("policy.json")["replay"]["periods"], json!(periods(&desk)));
}

#[test]
fn the_first_period_is_not_scored() {
    for method in ["--method words", "--method precedent"] {
        let desk = learn(history(), method);
        assert_eq!(periods(&desk)[0]["period"], "2024-03-02");
        let page = desk.call("score learned").exits(0).page();
        assert_contains(&page, "Quality over 125 labelled findings");
        assert_contains(&page, "Left out of every score: 25 findings");
    }
}

#[test]
fn a_short_history_is_replayed_by_the_hour() {
    let periods = periods(&learn(harmless(1..=1).into_iter().take(10), ""));
    assert_eq!(periods[0]["period"], "2024-03-01 02:00");
    assert_eq!(column(&periods, "open"), json!([2, 2, 0, 0]));
}

/// Four harmless days, with one attack whose alerts lie on both sides of the second midnight.
fn with_one_attack() -> Vec<Value> {
    let steps = [("curl evil", "2024-03-02T23:58:00Z"), ("chmod payload", "2024-03-03T00:02:00Z")];
    let attack = steps.into_iter().zip(2..).map(|((command, time), day)| {
        with(with(alert("shell", command, day, 0), "time", time), "label", "TP")
    });
    harmless(1..=4).into_iter().chain(attack).collect()
}

#[test]
fn no_period_begins_inside_an_attack() {
    let desk = learn(with_one_attack(), "");
    let periods = periods(&desk);
    assert_eq!(column(&periods, "period"), json!(["2024-03-02", "2024-03-04"]));
    assert_eq!(column(&periods, "threats"), json!([2, 0]));
    assert_contains(
        &desk.call("score learned").exits(0).page(),
        "2 threat alerts, which were 1 attack",
    );
}

#[test]
fn folds_by_case_give_no_score_where_all_threats_are_one_attack() {
    let desk = Desk::new();
    desk.write_lines("suite.jsonl", with_one_attack());
    desk.call("learn suite.jsonl --hold-out case --out learned").refuses(&["are one attack"]);
    assert!(!desk.path("learned").exists());
}

#[test]
fn folds_by_case_say_that_later_labels_teach() {
    let page = |flags| learn(history(), flags).call("score learned").exits(0).page();
    assert_contains(&page("--method words --hold-out case"), "That lets later labels teach");
    assert_lacks(&page("--method words"), "later labels");
}

#[test]
fn findings_of_one_hour_take_folds_by_case_as_learn_advises() {
    let alerts = (1..=6).map(|day| {
        let label = if day % 2 == 0 { "TP" } else { "FP" };
        with(with(threat(day), "time", "2024-03-01T05:10:00Z"), "label", label)
    });
    let desk = Desk::new();
    desk.write_lines("suite.jsonl", alerts);
    let learn = "learn suite.jsonl --method words --out learned";
    desk.call(&format!("{learn} --hold-out time")).refuses(&["give --hold-out case"]);
    desk.call(&format!("{learn} --hold-out case")).exits(0);
}

/// The usual six days, and three harmless alerts of a rule that comes only on the fourth.
fn history_and_a_new_rule() -> Vec<Value> {
    let probes = ["nmap north", "masscan south", "zmap east"].into_iter().zip([7, 13, 19]);
    let probes =
        probes.map(|(command, hour)| with(alert("probe", command, 4, hour), "label", "FP"));
    history().into_iter().chain(probes).collect()
}

/// The share of the harmless findings that the baseline `history` leaves open, in percent.
fn left_open_by_history(desk: &Desk, run: &str) -> f64 {
    let scores = desk.call(&format!("score {run} --json")).exits(0).json();
    scores["baselines"]["history"]["false_review_load"].as_f64().unwrap()
}

#[track_caller]
fn assert_share(percent: f64, part: u8, whole: u8) {
    let expected = 100.0 * f64::from(part) / f64::from(whole);
    assert!((percent - expected).abs() < 0.05, "{percent} is not {part} of {whole}");
}

#[test]
fn history_knows_only_the_past_in_a_replay() {
    assert_share(left_open_by_history(&learn(history_and_a_new_rule(), ""), "learned"), 3, 123);
}

#[test]
fn history_knows_only_the_past_under_folds_by_case() {
    let desk = learn(history_and_a_new_rule(), "--method words --hold-out case");
    assert_share(left_open_by_history(&desk, "learned"), 24 + 3, 147);
}

/// Makes a desk with two runs of models that are always right.
fn with_models() -> Desk {
    let desk = Desk::new();
    desk.write_lines("suite.jsonl", history_and_a_new_rule());
    for name in ["one", "other"] {
        desk.make_run(name, |_, label| said(label, if label == "FP" { 0.9 } else { 0.1 }));
    }
    desk
}

#[test]
fn history_knows_only_the_past_in_a_models_run() {
    assert_share(left_open_by_history(&with_models(), "one"), 24 + 3, 147);
}

#[test]
fn history_knows_only_the_past_in_a_comparison() {
    let desk = with_models();
    desk.call("learn suite.jsonl --out learned").exits(0);
    let left_open = |runs: &str| {
        let table = desk.call(&format!("compare {runs}")).exits(0).stdout;
        let row = table.lines().find(|line| line.starts_with("     history ")).unwrap();
        row.split_whitespace().last().unwrap().parse().unwrap()
    };
    assert_share(left_open("one other"), 24 + 3, 147);
    // The first day taught the learner, so it is in nobody's score.
    assert_share(left_open("one learned"), 3, 123);
}

#[test]
fn a_rule_is_inconclusive_until_the_day_after_its_first_label() {
    let renamed = |day| {
        let backup = harmless(day..=day).remove(0);
        with(with(backup, "rule", "copy"), "id", &format!("copy-{day}-0"))
    };
    let desk = learn(history().into_iter().chain([renamed(4), renamed(5)]), "--method words");
    assert_eq!(verdict(&desk, "learned", "backup-4-0"), "FP");
    assert_eq!(verdict(&desk, "learned", "copy-4-0"), "Inc");
    assert_eq!(verdict(&desk, "learned", "copy-5-0"), "FP");
}

#[test]
fn what_was_learned_says_inc_to_a_rule_that_it_never_saw() {
    for method in ["--method words", "--method precedent"] {
        let desk = learn(history(), method);
        let usual = harmless(7..=7).remove(0);
        let renamed = with(with(usual.clone(), "rule", "copy"), "id", "copy");
        desk.write_lines("night.jsonl", [usual, renamed]);
        desk.call("run night.jsonl --learned learned --out night").exits(0);
        assert_eq!(verdict(&desk, "night", "backup-7-0"), "FP");
        assert_eq!(verdict(&desk, "night", "copy"), "Inc");
    }
}

#[test]
fn words_say_inc_until_two_threats_have_been_labelled() {
    let desk = learn(harmless(1..=6).into_iter().chain([threat(3), threat(4)]), "--method words");
    assert!(answers(&desk, 2..=4).iter().all(|[_, verdict, _]| verdict == "Inc"));
    assert!(answers(&desk, 5..=6).iter().all(|[_, verdict, _]| verdict == "FP"));
}

#[test]
fn a_reserve_is_the_last_periods() {
    for method in ["words", "precedent"] {
        let desk = learn(history(), &format!("--method {method} --reserve 0.3"));
        for record in desk.lines("learned/verdicts.jsonl") {
            assert_eq!(record["exposure"] == "reserved", day_of(&record) >= 5, "{record}");
        }
        let page = desk.call("score learned").exits(0).page();
        assert_contains(&page, "from 100 labelled findings, and 50 more are kept back");
    }
}

#[test]
fn a_reserve_teaches_no_pattern() {
    let renewals =
        [1, 3, 5].map(|hour| with(alert("renewal", "certbot renew", 5, hour), "label", "FP"));
    let patterns = |flags| {
        learn(history().into_iter().chain(renewals.clone()), flags).read("learned/patterns.txt")
    };
    assert_contains(&patterns(""), "certbot");
    assert_lacks(&patterns("--reserve 0.3"), "certbot");
}

#[test]
fn a_threat_in_the_reserve_still_ends_its_pattern_in_the_policy() {
    let threat = with(with(harmless(6..=6).remove(0), "id", "backup-6-again"), "label", "TP");
    let desk = learn(history().into_iter().chain([threat]), "--reserve 0.3");
    assert_contains(&desk.call("calibrate learned").exits(1).page(), "backup-6-again");
    desk.call("calibrate learned --accept-misses 1 --out policy.json").exits(0);
    desk.write_lines("night.jsonl", harmless(7..=7).into_iter().take(1));
    desk.call("run night.jsonl --policy policy.json --out night").exits(0);
    assert_eq!(desk.lines("night/decisions.jsonl")[0]["why"], "known_threat");
}

/// Replays a public set with no flag, checks that none of its threats closes, and returns the
/// percentage of the harmless alerts that do.
fn replay_public(set: &str, threats: usize) -> Option<usize> {
    let path = shared_data(&format!("labelled/{set}"))?;
    let desk = Desk::new();
    desk.call(&format!("learn {} --out learned", path.display())).exits(0);
    let periods = periods(&desk);
    let sum =
        |key| periods.iter().map(|period| period[key].as_u64().unwrap() as usize).sum::<usize>();
    assert_eq!(sum("threats"), threats);
    for period in &periods {
        assert_eq!(period["threats_closed"], json!([]));
    }
    Some(100 * sum("harmless_closed") / sum("harmless"))
}

#[test]
fn the_replay_of_ait_wazuh_closes_most_harmless_alerts_and_no_threat() {
    let Some(percent) = replay_public("cats/ait_wazuh.zip", 7661) else { return };
    assert!(percent >= 85, "{percent}");
}

#[test]
fn the_replay_of_ait_suricata_closes_a_quarter_of_the_harmless_alerts_and_no_threat() {
    let Some(percent) = replay_public("cats/ait_suricata.zip", 44) else { return };
    assert!(percent >= 25, "{percent}");
}

#[test]
fn the_replays_of_the_short_public_sets_close_no_threat() {
    replay_public("wazuh178/alerts.jsonl", 104);
    replay_public("cats/socbed_sigma.zip", 36);
}

#[test]
fn three_quiet_days_of_ait_wazuh_close_most_of_the_fourth_and_none_of_its_attack() {
    let Some(path) = shared_data("labelled/cats/ait_wazuh.zip") else { return };
    let desk = Desk::new();
    let alerts = desk.call(&format!("import {}", path.display())).exits(0).json_lines();
    let (quiet, mut fourth): (Vec<_>, Vec<_>) =
        alerts.into_iter().partition(|alert| alert["time"].as_str().unwrap() < "2022-01-24");
    assert!(quiet.iter().all(|alert| alert["label"] == "FP"));
    // A policy keeps a labelled threat open, so the night must not have its labels.
    let labels =
        Vec::from_iter(fourth.iter_mut().map(|alert| (alert["id"].clone(), alert["label"].take())));
    desk.write_lines("quiet.jsonl", quiet);
    desk.write_lines("fourth.jsonl", fourth);

    desk.call("learn quiet.jsonl --out learned").exits(0);
    desk.call("calibrate learned --out policy.json").exits(0);
    desk.call("run fourth.jsonl --policy policy.json --out night").exits(0);
    let decisions = desk.lines("night/decisions.jsonl");
    assert_eq!(decisions.len(), labels.len());
    let (mut harmless, mut closed) = (0, 0);
    for ((id, label), decision) in labels.iter().zip(&decisions) {
        assert_eq!(decision["id"], *id);
        if label == "FP" {
            harmless += 1;
            closed += usize::from(decision["action"] == "close");
        } else {
            assert!(decision["action"] != "close" && decision["why"] != "spot_check", "{decision}");
        }
    }
    assert_eq!(labels.len() - harmless, 7661);
    assert!(100 * closed > 80 * harmless, "{closed} of {harmless}");
}
