//! Writes the three answers with which a comparison opens.

use std::collections::BTreeSet;

use crate::{
    analysis::{Board, Entry, Leader},
    policy::Calibrated,
    record::AnswererId,
    render::Page,
    report::answers::{CAN_IT_CLOSE, IS_IT_REAL, by_points},
    score::{Key, Met},
    text::{counted, some_of},
};

/// What is known of thresholds at which findings close.
pub enum Closing<'a> {
    NotSought,
    InForce,
    /// These runs could be calibrated. The run that closes the most findings comes first.
    Sought(&'a [(&'a Entry, Calibrated)]),
}

pub fn write(page: &mut Page, board: &Board, closing: &Closing) {
    const WHICH: &str = "Which is best?";
    if !board.is_labelled() {
        let text = format!(
            "On {}, no run is recommended. No finding has a label, so nothing is known of the quality.",
            board.title
        );
        page.answer(WHICH, &text);
        return;
    }
    // The strictest profile's leader is chosen, unless only another leader is shown to beat the baselines.
    let overall = board.leaders.iter().filter(|leader| leader.tier.is_none());
    let leaders = overall.filter_map(|leader| Some((leader, board.at(leader.rank?))));
    let choice = leaders.min_by_key(|(_, entry)| !entry.summary.beats_baseline());
    let first = board.runs.iter().find(|entry| entry.can_lead()).unwrap_or(&board.runs[0]);
    let (entry, which) = match choice {
        Some((leader, entry)) => (entry, chosen(board, leader, entry)),
        None => (first, none_chosen(board, first)),
    };
    page.answer(WHICH, &format!("{which} {}", entry.summary.behaviour("It")));
    let difference = [lead(board, entry), entry.summary.against_baseline(&entry.name)];
    page.answer(IS_IT_REAL, &Vec::from_iter(difference.into_iter().flatten()).join(" "));
    page.answer(CAN_IT_CLOSE, &trust(entry, closing));
    for caution in cautions(board) {
        page.paragraph(&caution);
    }
}

fn chosen(board: &Board, leader: &Leader, entry: &Entry) -> String {
    let doubt = if !entry.summary.beats_baseline() {
        " Do not rely on it yet: it is not shown to do better than a rule with no model."
    } else if leader.standing == Met::OnEstimate {
        " The findings are too few to be sure that it would meet them again."
    } else {
        ""
    };
    let equals =
        Vec::from_iter(leader.not_apart_from.iter().map(|rank| board.at(*rank).name.clone()));
    let name = &entry.name;
    let profile = &leader.profile;
    let choice = if equals.is_empty() {
        format!("the best choice is {name}. It")
    } else {
        format!(
            "it is too close to call between {}, so let speed and cost decide. The first of them, {name},",
            some_of(&[vec![name.clone()], equals].concat())
        )
    };
    format!(
        "On {}, {choice} meets the requirements called \"{profile}\", which limit dismissed threats and needless reviews.{doubt}",
        board.title
    )
}

fn none_chosen(board: &Board, first: &Entry) -> String {
    let obstacle = if !first.summary.representative {
        "Only some findings have a label, and those are not known to be a random draw, so missed threats may hide among the rest."
    } else if !first.summary.complete {
        "Only a complete run can qualify, and none is."
    } else if !first.can_lead() {
        "Every complete run is of a smoke test, which is too small to rely on."
    } else {
        "None keeps both dismissed threats and needless reviews low enough."
    };
    let first = match board.runs.len() {
        1 => format!("The one run is {}.", first.name),
        _ if first.rank > 1 => format!(
            "The highest score, leaving out incomplete runs and smoke tests, is that of {}.",
            first.name
        ),
        _ => format!("The first in the ranking is {}.", first.name),
    };
    format!("On {}, no run is recommended. {obstacle} {first}", board.title)
}

/// Says whether a run's lead over the best of the other complete runs is more than chance.
fn lead(board: &Board, entry: &Entry) -> Option<String> {
    if !entry.summary.complete {
        return None;
    }
    let mut rivals =
        board.runs.iter().filter(|other| other.rank != entry.rank && other.summary.complete);
    let rival = rivals.clone().find(|other| other.can_lead()).or_else(|| rivals.next())?;
    let name = &entry.name;
    let other = &rival.name;
    let key = Key::BalancedOts;
    let difference = match (&entry.summary.scored, &rival.summary.scored) {
        (Some(ours), Some(theirs)) => Some(ours.difference(theirs, key)),
        _ => None,
    };
    let points = entry.value(key)? - rival.value(key)?;
    let by = by_points(
        difference
            .map_or(crate::render::chart::exactly(Some(points)), |difference| difference.ranked()),
    );
    let changed = difference.map(|difference| {
        format!(
            " It did better on {} and worse on {}, counting duplicates once.",
            counted(difference.cases_better, "finding"),
            difference.cases_worse
        )
    });
    let claim = match (entry.not_apart_from.contains(&rival.rank), points) {
        (false, 0.0..) => format!(
            "Yes. {name} leads the next run, {other}, {by}, which is more than chance explains."
        ),
        (false, _) => format!(
            "Yes, but the other way: {other} has the higher score, {by}. The choice goes by the requirements."
        ),
        (true, points) if points.abs() < 1e-7 => {
            format!("No. {name} and {other} have the same score.")
        }
        (true, 0.0..) => format!(
            "It may be chance. {name} leads {other} {by}, and these findings cannot tell the two apart."
        ),
        (true, _) => format!(
            "It may be chance. {name} trails {other} {by}, and these findings cannot tell the two apart."
        ),
    };
    Some(claim + &changed.unwrap_or_default())
}

fn trust(entry: &Entry, closing: &Closing) -> String {
    let calibrations = match closing {
        Closing::InForce => {
            return "The policy in force, above, says which findings close.".to_owned();
        }
        Closing::NotSought => return entry.summary.trust(),
        Closing::Sought(calibrations) => calibrations,
    };
    let usable = || calibrations.iter().filter(|(run, _)| run.summary.bar_to_closing().is_none());
    let of_entry = usable().find(|(run, _)| run.rank == entry.rank);
    let mut entry_first = of_entry.into_iter().chain(usable());
    let certified = entry_first.find(|(_, calibrated)| calibrated.calibration.certified.is_some());
    let Some((run, calibrated)) = certified.or(of_entry) else { return entry.summary.trust() };
    if calibrated.calibration.certified.is_none() && entry.summary.replay().is_some() {
        return entry.summary.trust();
    }
    let answer = match calibrated.calibration.certified {
        Some(_) if run.rank == entry.rank => "Yes, those that it is surest of.",
        Some(_) => "Not this one, but another can.",
        None => "Not yet.",
    };
    let mut answer = format!("{answer} {}", calibrated.sentence(&run.name));
    if calibrated.calibration.certified.is_some() {
        answer +=
            " A policy closes only what has a precedent unless it is made with --close-unfamiliar.";
        if run.identity().can_be_asked_again() {
            answer +=
                " That flag also tries findings written to fool the model, and may then refuse.";
        }
    }
    answer
}

fn cautions(board: &Board) -> Vec<String> {
    let mut cautions = Vec::new();
    let mut name_any = |start: &str, is_meant: fn(&Entry) -> bool| {
        let names = Vec::from_iter(
            board.runs.iter().filter(|entry| is_meant(entry)).map(|entry| entry.name.clone()),
        );
        if !names.is_empty() && board.runs.len() > 1 {
            cautions.push(format!("{start}: {}.", some_of(&names)));
        }
    };
    name_any("Left out of the choice as incomplete", |entry| !entry.summary.complete);
    name_any("Left out of the choice as a smoke test, which is too small to rely on", |entry| {
        entry.model().is_smoke_test()
    });
    let is_of_words = |entry: &&Entry| {
        matches!(entry.identity().answerer, AnswererId::Learned { reader: None, .. })
    };
    if let Some(entry) = board.runs.iter().find(is_of_words) {
        cautions.push(format!(
            "The run \"{}\" uses no language model. It learned from your labels which words mark a threat.",
            entry.name
        ));
    }
    if let Some(entry) = board
        .runs
        .iter()
        .find(|entry| matches!(entry.identity().answerer, AnswererId::Precedent { .. }))
    {
        cautions.push(format!(
            "The run \"{}\" uses no language model. It calls harmless only what people have closed before.",
            entry.name
        ));
    }
    let leaks = BTreeSet::from_iter(board.runs.iter().flat_map(|entry| entry.facts().leaks()));
    cautions.extend(leaks);
    cautions
}
