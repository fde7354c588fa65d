//! Tokenizes text with llama.cpp's tokenizer, and reads a model's vocabulary.

use std::sync::Arc;

use anyhow::{Result, ensure};
use llama_cpp_sys_2 as sys;

use super::handle::Handle;
use crate::engine::{Piece, Token, Tokenizer, Vocabulary};

/// Tokens of these kinds are matched in text before anything else, whatever surrounds them.
const MATCHED_WHOLE: sys::llama_token_attr = sys::LLAMA_TOKEN_ATTR_CONTROL
    | sys::LLAMA_TOKEN_ATTR_USER_DEFINED
    | sys::LLAMA_TOKEN_ATTR_UNKNOWN;

pub struct LlamaTokenizer {
    model: Arc<Handle>,
    vocabulary: Vocabulary,
}

impl LlamaTokenizer {
    pub fn new(model: Arc<Handle>) -> Result<Self> {
        // SAFETY: the vocabulary lives as long as the model, and every token is below its size.
        let vocabulary = unsafe {
            let vocab = sys::llama_model_get_vocab(model.pointer());
            ensure!(
                sys::llama_vocab_type(vocab) != sys::LLAMA_VOCAB_TYPE_NONE,
                "it has no vocabulary"
            );
            let piece = |token| {
                let bytes = filled(64, |buffer: *mut u8, room| {
                    sys::llama_token_to_piece(vocab, token, buffer.cast(), room, 0, true)
                });
                // Gemma defines runs of white space this way, and they are ordinary text.
                let is_marker = sys::llama_vocab_get_attr(vocab, token) & MATCHED_WHOLE != 0
                    && !bytes.trim_ascii().is_empty();
                Piece { bytes, is_marker: is_marker || sys::llama_vocab_is_eog(vocab, token) }
            };
            Vocabulary {
                pieces: (0..sys::llama_vocab_n_tokens(vocab)).map(piece).collect(),
                bos: sys::llama_vocab_bos(vocab).try_into().ok(),
                eos: sys::llama_vocab_eos(vocab).try_into().ok(),
                adds_bos: sys::llama_vocab_get_add_bos(vocab),
            }
        };
        Ok(Self { model, vocabulary })
    }
}

impl Tokenizer for LlamaTokenizer {
    fn tokenize(&self, text: &str) -> Vec<Token> {
        // SAFETY: `filled` passes a buffer of `room` tokens, and the text's length is given.
        filled(text.len() + 8, |buffer: *mut Token, room| unsafe {
            let vocab = sys::llama_model_get_vocab(self.model.pointer());
            sys::llama_tokenize(
                vocab,
                text.as_ptr().cast(),
                text.len() as i32,
                buffer.cast(),
                room,
                false,
                true,
            )
        })
    }

    fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }
}

/// Calls a function that returns how many items it wrote or, negated, how many it has.
fn filled<T: Copy + Default>(guess: usize, fill: impl Fn(*mut T, i32) -> i32) -> Vec<T> {
    let mut buffer = vec![T::default(); guess];
    let count = fill(buffer.as_mut_ptr(), guess as i32);
    buffer.resize(count.unsigned_abs() as usize, T::default());
    if count < 0 {
        fill(buffer.as_mut_ptr(), -count);
    }
    buffer.shrink_to_fit();
    buffer
}

/// The tokenizer of a GGUF file, without its weights.
pub fn load_vocabulary(path: &std::path::Path) -> Result<Arc<dyn Tokenizer>> {
    super::initialise()?;
    // With no list, llama.cpp asks every GPU for its free memory, which takes some of it for good.
    let mut no_devices = [std::ptr::null_mut()];
    // SAFETY: the list has its end, and outlives the call.
    let model = unsafe {
        let defaults = sys::llama_model_default_params();
        let devices = no_devices.as_mut_ptr();
        Handle::load(path, sys::llama_model_params { vocab_only: true, devices, ..defaults })?
    };
    Ok(Arc::new(LlamaTokenizer::new(model)?))
}
