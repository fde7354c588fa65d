//! Reports of several audits that speak of the same thing.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::project::{Audit, Nearby, Place, Report};

/// The reports of one type at one place, each with the index of its list. No list has two.
pub struct Cluster<'a> {
    pub members: Vec<(usize, &'a Report)>,
    place: Place,
}

impl<'a> Cluster<'a> {
    pub fn first(&self) -> &'a Report {
        self.members[0].1
    }
}

/// In the order of their first members. A report that its own list has already is dropped.
pub fn clusters<'a>(lists: impl Iterator<Item = &'a [Report]>) -> Vec<Cluster<'a>> {
    let (mut clusters, mut by_type): (Vec<Cluster>, HashMap<_, Nearby>) = Default::default();
    for (list, report) in lists
        .enumerate()
        .flat_map(|(list, reports)| reports.iter().map(move |report| (list, report)))
    {
        let place = report.place.cleaned();
        let nearby = by_type.entry((&report.kind, report.invented)).or_default();
        let candidates = Vec::from_iter(nearby.of(&place));
        let own = |index: &usize| clusters[*index].members.last().filter(|(from, _)| *from == list);
        if candidates.iter().filter_map(own).any(|(_, earlier)| earlier.place.cleaned() == place) {
            continue;
        }
        let is_alike = |other: &Place| {
            other.agrees_with(&place)
                || (other.line.or(place.line).is_none() && other.file == place.file)
        };
        let free = candidates
            .iter()
            .copied()
            .filter(|index| own(index).is_none() && is_alike(&clusters[*index].place));
        match free.min_by_key(|index| {
            (clusters[*index].place.line.unwrap_or(0).abs_diff(place.line.unwrap_or(0)), *index)
        }) {
            Some(nearest) => clusters[nearest].members.push((list, report)),
            None => {
                nearby.add(&place, clusters.len());
                clusters.push(Cluster { members: vec![(list, report)], place });
            }
        }
    }
    clusters
}

/// What at least so many of the lists report.
pub fn merged<'a>(lists: impl Iterator<Item = &'a [Report]>, least: usize) -> Vec<Report> {
    clusters(lists)
        .iter()
        .filter(|cluster| cluster.members.len() >= least)
        .map(|cluster| cluster.first().clone())
        .collect()
}

pub fn by_task<'a>(
    audits: impl IntoIterator<Item = &'a Audit>,
) -> BTreeMap<&'a str, Vec<&'a Audit>> {
    let mut tasks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    audits.into_iter().for_each(|audit| tasks.entry(audit.task.as_str()).or_default().push(audit));
    tasks
}

/// For k from 1, one audit for each task, of what at least k repetitions report. A failed one reports nothing.
pub fn agreed(audits: &[Audit]) -> impl Iterator<Item = Vec<Audit>> {
    let mut tasks = Vec::new();
    for (task, audits) in by_task(audits) {
        let valid = || audits.iter().copied().filter(|audit| !audit.failed);
        tasks.push((
            task,
            valid().next().is_none(),
            clusters(valid().map(|audit| &audit.findings[..])),
        ));
    }
    (1..).map(move |least| {
        let of_task = |(task, failed, clusters): &mut (&str, bool, Vec<Cluster>)| {
            clusters.retain(|cluster| cluster.members.len() >= least);
            let findings = clusters.iter().map(|cluster| cluster.first().clone()).collect();
            Audit {
                task: (*task).to_owned(),
                repetition: 1,
                findings,
                failed: *failed,
                ..Audit::default()
            }
        };
        tasks.iter_mut().map(of_task).collect()
    })
}

/// Each audit with what a scanner reports of its task. What both report counts once. Neither loses
/// its own duplicates, or adding nothing to one would change its score.
pub fn united(audits: &[Audit], scanner: &[Audit]) -> Vec<Audit> {
    let scans = by_task(scanner.iter().filter(|scan| !scan.failed));
    let unite = |audit: &Audit| {
        let scanned = scans.get(audit.task.as_str()).map_or(&[][..], |scans| &scans[0].findings);
        let shared = clusters([scanned, &audit.findings].into_iter());
        let shared = shared.iter().filter_map(|cluster| cluster.members.get(1));
        let shared: HashSet<_> = shared.map(|(_, report)| std::ptr::from_ref(*report)).collect();
        let own =
            audit.findings.iter().filter(|report| !shared.contains(&std::ptr::from_ref(*report)));
        Audit { findings: scanned.iter().chain(own).cloned().collect(), ..audit.clone() }
    };
    audits.iter().map(unite).collect()
}
