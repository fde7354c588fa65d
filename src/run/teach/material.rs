//! Reads the findings as words or as a model's states.

use std::{collections::HashSet, time::Instant};

use anyhow::{Context, Result, ensure};

use super::{Roll, Teaching};
use crate::{
    engine::{StateLayers, fit::Footprint},
    learn::{Example, Words},
    machine::Seal,
    record::{Exposure, Head, Inputs, Knowledge, Record, Segment},
    run::{
        Request, Spool,
        learned::{probabilities, timed},
        state_store::states_of,
        states,
        worker::Setup,
    },
    suite::Answer,
};

/// The findings as a learner gets them.
pub struct Material {
    pub examples: Vec<Option<Example>>,
    /// For a head, each with its tokens and time, or its error.
    pub records: Vec<Record>,
    pub words: Words,
    /// For words, the time that reading one took.
    pub seconds_each: f64,
    pub states: Option<States>,
}

pub struct States {
    pub head: Head,
    pub layers: Vec<usize>,
    pub width: usize,
    pub segment: Segment,
    pub probes: Vec<Vec<f32>>,
}

impl Material {
    pub fn of_words(spool: &Spool, kept_fields: &[String]) -> Result<Self> {
        let (began, mut words) = (Instant::now(), Words::new(Vec::new(), kept_fields.to_vec()));
        let examples = spool
            .findings()?
            .map(|finding| Ok(Some(words.add(&finding?.evidence))))
            .collect::<Result<Vec<_>>>()?;
        let seconds_each = began.elapsed().as_secs_f64() / examples.len() as f64;
        Ok(Self { examples, records: Vec::new(), words, seconds_each, states: None })
    }

    pub fn of_states(
        request: &Request,
        teaching: &Teaching,
        spool: &Spool,
        kept_fields: &[String],
        seal: &Seal,
    ) -> Result<Self> {
        request.hardware.engine.build()?;
        let (weights, setup) = request.load()?;
        let all = Footprint::read(&weights.path)?.layers() - 1;
        ensure!(
            teaching.layer.is_none_or(|layer| layer < all),
            "--layer must be below the model's {all} layers"
        );
        let state_layers = teaching.layer.map_or(StateLayers::middle_of(all), StateLayers::one);
        let (setup, layers) = (Setup { state_layers, ..setup }, state_layers.all());
        ensure!(!layers.is_empty(), "the model has too few layers for a head");
        let identity = setup.identity(&weights, &spool.sha256, spool.order.as_ref())?;
        let reader = identity.local().expect("a setup is local").clone();

        let (segment, mut by_id) =
            states_of(request, &setup, &reader, &states::texts(spool, kept_fields)?, seal)?;
        let mut take = |id: &str| {
            by_id.remove(id).context("the reading was interrupted; the same command resumes it")
        };
        let mut records =
            spool.labels.iter().map(|label| take(&label.id)).collect::<Result<Vec<_>>>()?;
        let probes = states::probes().filter_map(|probe| take(&probe.id).ok()?.state).collect();
        let examples = Vec::from_iter(
            records.iter_mut().map(|record| Some(states::example(&record.state.take()?))),
        );
        let width =
            examples.iter().flatten().next().context("the model could read no finding")?.len()
                / layers.len();
        let inputs = Inputs { field_order: spool.order.clone(), ..request.inputs() };
        let head = Head {
            layer: 0,
            model_name: weights.summary.name,
            reader,
            prompt: setup.prompt.name.as_str().into(),
            inputs,
        };
        let states = States { head, layers, width, segment, probes };
        Ok(Self {
            examples,
            records,
            words: Words::default(),
            seconds_each: 0.0,
            states: Some(states),
        })
    }

    pub fn into_records(
        self,
        answers: Vec<(Option<Answer>, Exposure)>,
        roll: &Roll,
        knowledge: &Knowledge,
        unseen_rules: &HashSet<usize>,
    ) -> Vec<Record> {
        let mut read = self.records.into_iter();
        let record = |(place, (answer, exposure)): (usize, (Option<Answer>, _))| {
            let record = match (read.next(), answer) {
                (Some(read), Some(answer)) => Record { outcome: answer.into(), ..read },
                (None, Some(answer)) => timed(answer, self.seconds_each),
                (failed, None) => failed.expect("words answer every finding"),
            };
            let unseen_rule = match exposure {
                Exposure::OutOfFold => unseen_rules.contains(&place),
                _ => roll.labels[place].rule.is_some_and(|rule| !knowledge.rules.contains(&rule)),
            };
            Record { exposure: Some(exposure), unseen_rule, ..record }
        };
        answers.into_iter().enumerate().map(record).collect()
    }
}

impl States {
    /// `columns` are those that the weights are on, which are one layer's.
    pub fn into_head(self, knowledge: &mut Knowledge, columns: &[u32]) -> Result<Segment> {
        let first =
            *columns.first().context("the model could read findings of one class only")? as usize;
        knowledge.head = Some(Head { layer: self.layers[first / self.width], ..self.head });
        let probe = |state: &Vec<f32>| {
            probabilities(knowledge, &states::example(&state[first..first + self.width]))
        };
        Ok(Segment { probes: self.probes.iter().map(probe).collect(), ..self.segment })
    }
}
