//! All that is needed to load a model and put findings to it.

use std::{ffi::OsString, path::Path, sync::Arc};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    digest,
    engine::{self, Demand, Hardware, Model, StateLayers, Tokenizer},
    model::Weights,
    record::{Answerer, Identity, Local, Settings, TaskSettings},
    suite::FieldOrder,
    task::{self, Auditor, Prompt, Solver, Triage},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub weights: OsString,
    pub hardware: Hardware,
    pub template: String,
    pub prompt: Prompt,
    pub settings: Settings,
    pub context: usize,
    pub state_layers: StateLayers,
}

impl Setup {
    pub fn open(&self) -> Result<Box<dyn Model>> {
        engine::open(Path::new(&self.weights), &self.hardware)
    }

    pub fn tokenizer(&self) -> Result<Arc<dyn Tokenizer>> {
        self.hardware.engine.load_vocabulary(Path::new(&self.weights))
    }

    pub(super) fn solver(&self, tokenizer: Arc<dyn Tokenizer>) -> Result<Box<dyn Solver>> {
        let Self { template, prompt, settings, context, .. } = self;
        Ok(match settings.task {
            TaskSettings::Triage(_) => {
                let triage = Triage::new(tokenizer, template, prompt, settings, *context)?;
                Box::new(if self.state_layers.all().is_empty() {
                    triage
                } else {
                    triage.reading_states()
                })
            }
            TaskSettings::Audit { .. } => {
                Box::new(Auditor::new(tokenizer, template, prompt, settings)?)
            }
        })
    }

    /// Before any finding is counted.
    pub fn demand(&self, shared_tokens: usize) -> Demand {
        Demand {
            state_layers: self.state_layers,
            ..Demand::of(&self.settings, &self.hardware, shared_tokens)
        }
    }

    pub fn identity(
        &self,
        weights: &Weights,
        suite_sha256: &str,
        order: Option<&FieldOrder>,
    ) -> Result<Identity> {
        let engine = self.hardware.engine;
        let local = Local {
            weights_sha256: weights.sha256.clone(),
            prompt_sha256: self.prompt.sha256(),
            template_sha256: digest::of_bytes(&self.template),
            field_order_sha256: order.map(FieldOrder::sha256),

            engine: engine.name().to_owned(),
            engine_build: engine.build()?,
            task_version: task::version(&self.settings.task, &self.template),
            settings: self.settings.clone(),
        };
        Ok(Identity {
            suite_sha256: suite_sha256.to_owned(),
            answerer: Answerer::Local(Box::new(local)),
        })
    }
}
