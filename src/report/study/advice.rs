//! The recommendation, in plain words.

use crate::{
    analysis::{Board, Entry, Leader},
    render::Page,
    report::quality,
    score::{Estimate, Key, Met, Standing},
    text::{decimal, interval, listed},
};

const MOST_NAMED: usize = 4;

pub fn write(page: &mut Page, board: &Board) {
    let overall = || board.leaders.iter().filter(|leader| leader.tier.is_none());
    let beats_baseline = |entry: &Entry| {
        entry
            .summary
            .scores
            .against_baseline
            .is_some_and(|against| against.standing == Standing::Better)
    };
    // The strictest profile's leader, unless only another's is shown to be of any use.
    let leaders = overall().filter_map(|leader| Some((leader, board.at(leader.rank?))));
    let Some((leader, entry)) = leaders.min_by_key(|(_, entry)| !beats_baseline(entry)) else {
        return write_none(page, board);
    };
    let doubt = match () {
        _ if !beats_baseline(entry) => {
            " Do not rely on it yet: it is not shown to do better than a rule with no model."
        }
        _ if leader.standing == Met::OnEstimate => {
            " Treat that as provisional: it meets the profile on the estimate only, and the findings are too few to show it."
        }
        _ => " It meets that profile on the 95% bound.",
    };
    page.paragraph(&format!(
        "On {}, the best choice is {}, which leads the profile \"{}\".{doubt}",
        board.suite, entry.name, leader.profile
    ));
    page.paragraph(&[behaviour("It", entry), rivals(board, leader)].join(" "));

    let others =
        overall().filter(|other| other.rank != leader.rank).map(|other| match &other.run {
            Some(name) => format!("For \"{}\", {name} leads.", other.profile),
            None => format!("No run meets \"{}\".", other.profile),
        });
    let tiers = board
        .leaders
        .iter()
        .filter(|other| other.profile == leader.profile && other.rank != leader.rank)
        .filter_map(|other| {
            Some(format!(
                "In the {} tier, {} \"{}\".",
                other.tier?.name(),
                other
                    .run
                    .as_ref()
                    .map_or("no run meets".to_owned(), |name| format!("{name} leads")),
                leader.profile
            ))
        });
    let others: Vec<_> = others.chain(tiers).collect();
    if !others.is_empty() {
        page.paragraph(&others.join(" "));
    }
}

fn write_none(page: &mut Page, board: &Board) {
    let best = &board.runs[0];
    let obstacle = match () {
        _ if !board.is_labelled() => {
            Some("No finding has a label, so nothing is known of the quality.")
        }
        _ if !best.summary.representative => Some(
            "Only some findings have a label, and those are not known to be a random draw, so missed threats may hide among the rest.",
        ),
        _ if !best.summary.complete => Some("Only a complete run can qualify, and none is."),
        _ if !board.runs.iter().any(Entry::can_lead) => {
            Some("Every complete run is of a smoke test, which is too small to rely on.")
        }
        _ => None,
    };
    page.paragraph(&format!(
        "On {}, no run is recommended. {}",
        board.suite,
        obstacle.unwrap_or("None that can be relied on meets any profile.")
    ));
    if let Some(best) =
        board.runs.iter().find(|entry| entry.can_lead()).filter(|_| obstacle.is_none())
    {
        let others = if board.runs.iter().all(Entry::can_lead) {
            ""
        } else {
            ", leaving out incomplete runs and smoke tests,"
        };
        page.paragraph(&behaviour(
            &format!("The highest score{others} is that of {}. It", best.name),
            best,
        ));
    }
}

fn behaviour(subject: &str, entry: &Entry) -> String {
    let rate = |key: Key, what: &str| {
        let Estimate { value, low, high } = entry.estimate(key);
        let figure = match value {
            Some(_) => {
                format!("{}% of {what} (95% interval {})", decimal(value), interval(low, high))
            }
            None => format!("{}% of {what}", interval(Some(low?), high)),
        };
        Some(figure)
    };
    let misses = rate(Key::CriticalMissRate, "the threats")
        .map_or("met no known threat".to_owned(), |rate| format!("closes {rate}"));
    let load = rate(Key::FalseReviewLoad, "the harmless findings")
        .map(|rate| format!(", and sends to an analyst {rate}"))
        .unwrap_or_default();
    let against = entry
        .summary
        .scores
        .against_baseline
        .map(|against| quality::in_words(" It", &against, false));
    format!("{subject} {misses}{load}.{}", against.unwrap_or_default())
}

fn rivals(board: &Board, leader: &Leader) -> String {
    let mut names: Vec<_> =
        leader.not_apart_from.iter().map(|rank| board.at(*rank).name.clone()).collect();
    if names.len() > MOST_NAMED {
        let more = names.split_off(MOST_NAMED - 1).len();
        names.push(format!("{more} more"));
    }
    match names.is_empty() {
        true => String::new(),
        false => format!(
            "These findings cannot tell it from {}, so speed and cost may decide among those.",
            listed(&names)
        ),
    }
}
