//! Learns the patterns that people have closed, and tests them on findings that did not teach them.

use std::{path::Path, time::Instant};

use anyhow::Result;

use super::{Lessons, survey::Survey};
use crate::{
    answer::{Recorded, Trained, record_of_standing, segment_without_model},
    machine::{self, Seal},
    precedent::{History, Listed, Precedents, Sighting, Standing, USUAL_DAYS},
    record::{LearnedPrecedents, Learning, PATTERNS, PrecedentsOfSite, Segment},
};

const FOLDS: usize = 10;

pub fn learn(survey: Survey, out: &Path, seal: &Seal) -> Result<(Recorded, Lessons)> {
    let began = Instant::now();
    let (mut standings, precedents, folds) = match &survey.periods {
        Some(periods) => {
            let (standings, precedents) =
                survey.sightings.replay(periods, |place| survey.is_taught(place), USUAL_DAYS);
            (standings, precedents, periods.starts.len().saturating_sub(1))
        }
        None => by_folds(&survey),
    };
    let seconds =
        survey.seconds_for_a_finding + began.elapsed().as_secs_f64() / standings.len() as f64;
    let learning = Learning {
        replay: survey.replay(&standings, |_| true),
        patterns: Some(precedents.closing().count()),
        ..survey.learning(folds)
    };

    // A finding with no labels before it is answered by all that was learned, and is not scored.
    let is_tested = |place: usize| match &survey.periods {
        Some(periods) => periods.of_findings[place] > Some(0),
        None => !survey.is_reserved(place),
    };
    let untested = Vec::from_iter((0..standings.len()).filter(|place| !is_tested(*place)));
    judge(&precedents, &survey, &untested, &mut standings);
    let exposures =
        (0..standings.len()).map(|place| survey.exposure(place, is_tested(place))).collect();

    let listed = precedents.listed();
    let site = PrecedentsOfSite::new(precedents, survey.recipe.clone(), &taught(&survey));
    // The shapes take much memory, and go before the file's text is made.
    let ids = survey.sightings.into_ids();
    let (learned, text) = LearnedPrecedents::new(site, out)?;
    let list = Vec::from_iter(listed.iter().map(Listed::to_text)).join("\n");
    let files = vec![(learned.file.path.clone(), text), (out.join(PATTERNS), list)];

    let records = ids.into_iter().zip(standings).map(move |(id, standing)| {
        record_of_standing(&id, &standing.expect("each finding was judged"), seconds)
    });
    let segment =
        Segment { peak_memory_bytes: machine::peak_memory(), ..segment_without_model(1, seal) };
    let id = learned.answerer(Some(survey.hold_out));
    let mut recorded = Recorded::new(id, LearnedPrecedents::NAME, segment, records);
    recorded.trained =
        Some(Trained { inputs: learned.file.inputs(), files, learning, exposures, matrix: None });
    Ok((recorded, Lessons::Patterns(listed)))
}

fn at<'a>(survey: &'a Survey, places: &[usize]) -> Vec<&'a Sighting> {
    places.iter().map(|place| &survey.sightings.all[*place]).collect()
}

fn taught<'a>(survey: &'a Survey) -> Vec<&'a Sighting> {
    at(survey, &Vec::from_iter(survey.open().into_iter().filter(|place| survey.is_taught(*place))))
}

fn learned_from(sightings: Vec<&Sighting>) -> Precedents {
    let mut history = History::default();
    history.learn(sightings);
    history.finish()
}

fn judge(
    precedents: &Precedents,
    survey: &Survey,
    places: &[usize],
    standings: &mut [Option<Standing>],
) {
    for (place, standing) in places.iter().zip(precedents.judge(&at(survey, places), USUAL_DAYS)) {
        standings[*place] = Some(standing);
    }
}

/// Returns each finding's standing in its fold, all that was learned, and the number of folds.
fn by_folds(survey: &Survey) -> (Vec<Option<Standing>>, Precedents, usize) {
    let mut standings = vec![None; survey.labels.len()];
    let splits = survey.folds().split(&survey.open(), survey.hold_out, FOLDS);
    for split in &splits {
        judge(&learned_from(at(survey, &split.train)), survey, &split.test, &mut standings);
    }
    (standings, learned_from(taught(survey)), splits.len())
}
