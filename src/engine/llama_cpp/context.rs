use std::{ptr::NonNull, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use llama_cpp_sys_2 as sys;

use super::{log, model::Handle, sizing::Shape};
use crate::engine::{Engine, Feed, Limits, Sequence};

/// Owns a `llama_context`: the cache and the compute buffers.
pub struct Context {
    pointer: NonNull<sys::llama_context>,
    model: Arc<Handle>,
    limits: Limits,
}

impl Context {
    /// `None` leaves the cause in the log.
    pub fn new(model: Arc<Handle>, shape: &Shape, threads: usize) -> Option<Self> {
        let mut limits = shape.limits;
        // SAFETY: the model is loaded, and is kept for as long as the context.
        unsafe {
            let mut parameters = sys::llama_context_default_params();
            // llama.cpp shrinks a batch to the cache, and then aborts on one of the size asked for.
            parameters.n_ctx = u32::try_from(shape.cells.max(limits.step_tokens)).ok()?;
            parameters.n_batch = limits.step_tokens as u32;
            parameters.n_ubatch = limits.step_tokens as u32;
            parameters.n_seq_max = limits.sequences as u32;
            parameters.n_outputs_max = limits.sequences as u32;
            parameters.n_threads = threads as i32;
            parameters.n_threads_batch = threads as i32;
            parameters.kv_unified = shape.unified;
            parameters.op_offload = shape.on_gpu;
            parameters.no_perf = true;
            let pointer = NonNull::new(sys::llama_init_from_model(model.pointer(), parameters))?;
            limits.step_tokens = sys::llama_n_batch(pointer.as_ptr()) as usize;
            Some(Self { pointer, model, limits })
        }
    }

    fn memory(&self) -> sys::llama_memory_t {
        // SAFETY: the context is alive.
        unsafe { sys::llama_get_memory(self.pointer.as_ptr()) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: nothing else owns the context.
        unsafe { sys::llama_free(self.pointer.as_ptr()) };
    }
}

#[derive(Default)]
struct Batch {
    tokens: Vec<sys::llama_token>,
    positions: Vec<sys::llama_pos>,
    sequences: Vec<sys::llama_seq_id>,
    wants_logits: Vec<i8>,
    /// For each feed, the index of its last token.
    ends: Vec<i32>,
}

impl Batch {
    fn of(feeds: &[Feed]) -> Self {
        let mut batch = Self { ends: vec![0; feeds.len()], ..Self::default() };
        // With a cache for each sequence, only rising sequence numbers are computed together.
        let mut order: Vec<_> = feeds.iter().enumerate().collect();
        order.sort_by_key(|(_, feed)| feed.sequence);
        for (index, feed) in order {
            for (offset, token) in feed.tokens.iter().enumerate() {
                batch.tokens.push(*token as _);
                batch.positions.push((feed.position + offset) as _);
                batch.sequences.push(feed.sequence as _);
                batch
                    .wants_logits
                    .push(i8::from(feed.wants_logits && offset + 1 == feed.tokens.len()));
            }
            batch.ends[index] = batch.tokens.len() as i32 - 1;
        }
        batch
    }
}

impl Engine for Context {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn step(&mut self, feeds: &[Feed]) -> Result<Vec<&[f32]>> {
        let context = self.pointer.as_ptr();
        let mut batch = Batch::of(feeds);
        let mut sequence_counts = vec![1; batch.tokens.len()];
        let mut sequence_lists: Vec<_> =
            batch.sequences.iter_mut().map(std::ptr::from_mut).collect();
        let raw = sys::llama_batch {
            n_tokens: batch.tokens.len() as i32,
            token: batch.tokens.as_mut_ptr(),
            embd: std::ptr::null_mut(),
            pos: batch.positions.as_mut_ptr(),
            n_seq_id: sequence_counts.as_mut_ptr(),
            seq_id: sequence_lists.as_mut_ptr(),
            logits: batch.wants_logits.as_mut_ptr(),
        };
        // SAFETY: each array has `n_tokens` items and outlives the call.
        let status = unsafe { sys::llama_decode(context, raw) };
        let log = log::take();
        ensure!(status == 0, "llama.cpp's step failed with status {status}: {}", log.cause());
        // SAFETY: a row has one logit for each token, and lasts until the next step borrows `self`.
        unsafe {
            sys::llama_synchronize(context);
            let width = sys::llama_vocab_n_tokens(sys::llama_model_get_vocab(self.model.pointer()));
            let wanted = feeds.iter().zip(batch.ends).filter(|(feed, _)| feed.wants_logits);
            wanted
                .map(|(_, end)| {
                    let row = NonNull::new(sys::llama_get_logits_ith(context, end));
                    let row = row.context("llama.cpp gave no logits")?;
                    Ok(std::slice::from_raw_parts(row.as_ptr(), width as usize))
                })
                .collect()
        }
    }

    fn copy_sequence(&mut self, from: Sequence, to: Sequence) {
        // SAFETY: both are below the limit on sequences; -1 means from start to end.
        unsafe { sys::llama_memory_seq_cp(self.memory(), from as _, to as _, -1, -1) };
    }

    fn drop_sequence(&mut self, sequence: Sequence) -> Result<()> {
        // SAFETY: as above.
        let dropped = unsafe { sys::llama_memory_seq_rm(self.memory(), sequence as _, -1, -1) };
        ensure!(dropped, "llama.cpp could not drop a sequence from its cache");
        Ok(())
    }
}

#[cfg(all(test, feature = "fetch"))]
mod tests {
    use super::*;
    use crate::{
        decode::Odds,
        engine::{Demand, Token, Tokenizer, llama_cpp::tokenizer::LlamaTokenizer},
        testing::WEIGHTS,
    };

    /// For each feed, the probability of every next token.
    fn feed(context: &mut Context, feeds: &[(Sequence, usize, &[Token])]) -> Vec<Vec<f64>> {
        let feeds: Vec<_> = feeds
            .iter()
            .map(|&(sequence, position, tokens)| Feed {
                sequence,
                position,
                tokens,
                wants_logits: true,
            })
            .collect();
        let odds = |row: &[f32]| Odds::of(0..row.len() as Token, row).unwrap().probabilities;
        context.step(&feeds).unwrap().into_iter().map(odds).collect()
    }

    /// A GPU's cache is laid out otherwise than a CPU's, and both layouts run on a CPU.
    #[test]
    fn a_copy_of_a_copy_decodes_as_a_cold_pass_does_in_both_layouts_of_the_cache() {
        super::super::initialise().unwrap();
        // SAFETY: the default parameters hold no pointers.
        let model =
            unsafe { Handle::load(&WEIGHTS.path, sys::llama_model_default_params()) }.unwrap();
        let tokenizer = LlamaTokenizer::new(model.clone()).unwrap();
        let [shared, own, first, second] = [
            "The password is violet.",
            " The host is kiosk.",
            " The password is",
            " So the host is",
        ]
        .map(|text| tokenizer.tokenize(text));
        let forked_at = shared.len() + own.len();

        for on_gpu in [false, true] {
            let demand = Demand {
                shared_tokens: 9,
                own_tokens: 99,
                streams: 3,
                parallel: None,
                decodes: true,
                forks: true,
            };
            let mut context =
                Context::new(model.clone(), &Shape::new(&demand, on_gpu, 3), 1).unwrap();
            let cold = [&first, &second].map(|ending| {
                let odds = feed(&mut context, &[(1, 0, &[&shared[..], &own, ending].concat())]);
                context.drop_sequence(1).map(|()| odds).unwrap().remove(0)
            });

            feed(&mut context, &[(0, 0, &shared)]);
            context.copy_sequence(0, 1);
            feed(&mut context, &[(1, shared.len(), &own)]);
            context.copy_sequence(1, 4);
            context.copy_sequence(1, 2);
            // The source is reused before the next step, which is when llama.cpp makes the copies.
            context.drop_sequence(1).unwrap();
            context.copy_sequence(0, 1);
            let forked = feed(
                &mut context,
                &[(4, forked_at, &first), (2, forked_at, &second), (1, shared.len(), &first)],
            );

            for (cold, forked) in cold.iter().zip(&forked) {
                assert!(cold.iter().zip(forked).all(|(cold, forked)| (cold - forked).abs() < 0.01));
            }
        }
    }
}
