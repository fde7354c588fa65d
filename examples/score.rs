//! Scores answers that were made anywhere: `cargo run --no-default-features --example score`.

use airgauge::{
    score::{self, Audited, Flaw, Key, Mistake, Options},
    suite::{Answer, Class, Finding, Label, Probabilities},
};

fn main() -> Result<(), Mistake> {
    let class = |number: usize| if number < 60 { Class::Tp } else { Class::Fp };
    let labels = Vec::from_iter((0..200).map(|number| {
        let mut label = Label::new(format!("f{number}"), class(number));
        // A threat counts towards a threshold only with its case, or with a host and a time.
        label.case = Some(format!("incident {number}"));
        label
    }));
    let answer = |number: usize| {
        let mut answer = Answer::new(format!("f{number}"), class(number));
        let fp = if class(number) == Class::Fp { 0.9 } else { 0.1 };
        answer.probabilities = Some(Probabilities { tp: 1.0 - fp, inc: 0.0, fp });
        answer
    };
    let ours = Vec::from_iter((0..200).map(answer));
    let theirs = Vec::from_iter(labels.iter().map(|label| Answer::new(&label.id, Class::Inc)));
    let options = Options::default();

    let lead = score::difference(&labels, &ours, &theirs, Key::BalancedOts, &options)?;
    println!("Better on {} cases; is the difference real? {}", lead.cases_better, lead.is_shown);
    let gate = score::gate(&labels, &ours, "critical_miss_rate<=5", &options)?;
    println!("At most 5% of threats missed? {}", gate.passed);

    let finding = |label: &Label| Finding::new(label.clone(), format!("alert {}", label.id).into());
    let threshold =
        score::calibrate(&Vec::from_iter(labels.iter().map(finding)), &ours, 5.0, 95.0)?;
    println!("From P(FP) {:?}, {} findings close", threshold.p_fp, threshold.closed);

    let known = vec![Flaw::new("CWE-89", "lib/db.js", 17), Flaw::new("xss", "view.js", 4)];
    let reported = vec![Flaw::new("sql-injection", "lib/db.js", 18)];
    let audit = score::audits(&[Audited::new(known, vec![reported])]).by_location;
    println!("The audit's recall is {:?}", audit.recall);

    assert!(lead.is_shown && gate.passed);
    assert_eq!((threshold.closed, audit.recall), (140, Some(50.0)));
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
