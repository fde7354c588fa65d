//! Writes a board's tables: quality, profiles, leaders and speed.

use crate::{
    analysis::{Board, Entry},
    machine::Tier,
    render::{Page, row},
    report::{estimate::with_interval, quality},
    score::{Key, Met},
    text::{bytes, counted, decimal, figure_if_any, ranges},
};

pub fn write(page: &mut Page, board: &Board) {
    if board.is_labelled() {
        write_quality(page, board);
        write_profiles(page, board);
        write_leaders(page, board);
    }
    write_speed(page, board);
    if let Some(cascade) = &board.cascade {
        cascade.write(page);
    }
}

/// Returns a table with each run's rank, name and cells. A run for which `cells` gives `None` is left out.
pub fn rows_of(
    board: &Board,
    header: Vec<String>,
    cells: impl Fn(&Entry) -> Option<Vec<String>>,
) -> Vec<Vec<String>> {
    let rows = board
        .runs
        .iter()
        .filter_map(|entry| Some([row![entry.rank, entry.title()], cells(entry)?].concat()));
    std::iter::once([row!["#", "Run"], header].concat()).chain(rows).collect()
}

fn write_quality(page: &mut Page, board: &Board) {
    let counts = board.scores().counts;
    let header = || Key::HEADLINE.map(|key| key.name().to_owned()).to_vec();
    let mut rows = rows_of(board, header(), |entry| {
        Some(Key::HEADLINE.map(|key| with_interval(entry.estimate(key))).to_vec())
    });
    for (name, metrics) in board.scores().ranked_baselines() {
        rows.push(
            [row!["", name], Key::HEADLINE.map(|key| decimal(metrics[key.key()])).to_vec()]
                .concat(),
        );
    }
    page.caption(&format!(
        "Quality over {} in {}{} (percent, with 95% intervals)",
        counted(counts.labelled, "labelled finding"),
        counted(counts.cases, "case"),
        quality::weights(board.scores())
    ));
    page.table("><>", &rows);
    page.paragraph(quality::TERMS);

    let metrics = |entry: &Entry| Key::HEADLINE.map(|key| entry.summary.scores.metric(key));
    let plain = rows_of(board, header(), |entry| {
        metrics(entry)
            .iter()
            .map(|metric| metric.weighted.map(|_| with_interval(metric.plain())))
            .collect()
    });
    let failed = rows_of(board, header(), |entry| {
        let cells = metrics(entry).map(|metric| {
            metric.with_failures.map_or("-".to_owned(), |range| {
                [range.best, range.worst, range.operational]
                    .map(|value| decimal(Some(value)))
                    .join(" / ")
            })
        });
        (!entry.summary.complete).then(|| cells.to_vec())
    });
    let more = [
        ("With each finding counted once, which is not what the analysts would get", plain),
        ("With the failed answers counted: best case / worst case / sent to review", failed),
    ];
    for (caption, rows) in more.iter().filter(|(_, rows)| rows.len() > 1) {
        page.caption(caption);
        page.table("><>", rows);
    }
}

fn write_profiles(page: &mut Page, board: &Board) {
    let names = board.runs[0].profiles.iter().map(|profile| profile.profile.clone());
    let rows = rows_of(board, names.chain(row!["Tied with"]).collect(), |entry| {
        let standings = entry.profiles.iter().map(|profile| {
            match profile.standing {
                Met::OnBound => "met",
                Met::OnEstimate => "met, maybe by chance",
                Met::No => "not met",
            }
            .to_owned()
        });
        Some(standings.chain([ranges(&entry.not_apart_from)]).collect())
    });
    page.caption(
        "Profiles, which are sets of requirements, and the runs whose score is not shown to differ",
    );
    page.table("><", &rows);
}

fn write_leaders(page: &mut Page, board: &Board) {
    if board.runs.len() == 1 || board.leaders.iter().all(|leader| leader.run.is_none()) {
        return;
    }
    let mut rows = vec![row!["Profile", "Tier", "Leader", "Tied with"]];
    let tiers =
        std::collections::BTreeSet::from_iter(board.runs.iter().filter_map(|entry| entry.tier));
    for leader in board.leaders.iter().filter(|leader| tiers.len() > 1 || leader.tier.is_none()) {
        let (profile, tier) = match leader.tier {
            Some(tier) => ("", tier.name()),
            None if tiers.len() > 1 => (leader.profile.as_str(), "overall"),
            None => (leader.profile.as_str(), ""),
        };
        rows.push(match &leader.run {
            Some(name) => {
                row![profile, tier, name, ranges(&leader.not_apart_from)]
            }
            None => row![profile, tier, "none qualifies"],
        });
    }
    page.caption("Leaders");
    page.table("<", &rows);
}

fn write_speed(page: &mut Page, board: &Board) {
    let has_figures = |entry: &Entry| entry.findings_per_hour().is_some() || entry.tier.is_some();
    if !board.runs.iter().any(has_figures) {
        return;
    }
    let rows = rows_of(
        board,
        row!["Hardware", "Findings/hour", "95% within, s", "Joules each", "Cost/1,000", "File"],
        |entry| {
            let speed = entry.speed();
            let figures = [
                entry.findings_per_hour(),
                speed.and_then(|speed| Some(speed.latency_s?.p95)),
                speed.and_then(|speed| Some(speed.energy.as_ref()?.joules_per_finding)),
                speed.and_then(|speed| Some(speed.cost.as_ref()?.per_1000_findings)),
            ];
            let mut cells = row![entry.tier.map_or("-", Tier::name)];
            cells.extend(figures.map(figure_if_any));
            cells.push(entry.file_bytes().map_or("-".to_owned(), bytes));
            Some(cells)
        },
    );
    page.caption("Speed and cost");
    page.table("><<>", &rows);
}
