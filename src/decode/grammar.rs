//! Compiles an answer's grammar, which tells which tokens may come next and which must.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use llguidance::{
    Matcher, ParserFactory,
    api::TopLevelGrammar,
    toktrie::{SimpleVob, TokEnv, TokRxInfo, TokTrie, TokenizerEnv},
};

use crate::engine::{Piece, Token, Tokenizer};

/// What becomes of a text that reaches its most tokens.
#[derive(Clone, Copy)]
pub enum AtLimit {
    /// The text is ended with this closer.
    Close(&'static str),
    /// The text is left unfinished. It also stops early if the function says that it is stuck.
    Stop(fn(&[u8]) -> bool),
}

pub struct Grammar {
    start: Matcher,
    tokens: TokEnv,
    pub(super) at_limit: AtLimit,
    pub(super) max_tokens: usize,
    /// Past the limit, only tokens of one byte are allowed: longer ones can end inside an escape
    /// for ever.
    pub(super) single_bytes: SimpleVob,
}

impl Grammar {
    /// How far an answer may pass its limit, to finish a character or an escape.
    pub const GRACE_TOKENS: usize = 8;

    /// Compiles the grammar of the texts that match `pattern`.
    pub fn new(
        tokenizer: Arc<dyn Tokenizer>,
        pattern: &str,
        at_limit: AtLimit,
        max_tokens: usize,
    ) -> Result<Self> {
        let pieces = tokenizer.vocabulary().pieces.iter();
        let is_single: Vec<bool> = pieces.map(|piece| piece.bytes.len() == 1).collect();
        let tokens: TokEnv = Arc::new(TokenTable::new(tokenizer)?);
        let mut factory = ParserFactory::new_simple(&tokens)?;
        // Verbose errors quote the text so far, which quotes the finding.
        factory.quiet().limits_mut().verbose_errors = false;
        let start = Matcher::new(factory.create_parser(TopLevelGrammar::from_regex(pattern)));
        if let Some(error) = start.get_error() {
            bail!("the answer's grammar does not compile: {error}");
        }
        let mut single_bytes = tokens.tok_trie().alloc_token_set();
        for (token, is_single) in is_single.into_iter().enumerate() {
            single_bytes.set(token, is_single);
        }
        Ok(Self { start, at_limit, tokens, max_tokens, single_bytes })
    }

    pub fn tokens(&self, text: &str) -> Vec<Token> {
        self.tokens.tokenize(text)
    }

    /// A matcher at the start of the text. A plain clone would share its lexer, and with it a lock.
    pub(super) fn matcher(&self) -> Matcher {
        self.start.deep_clone()
    }

    pub(super) fn bytes(&self, tokens: &[Token]) -> Vec<u8> {
        self.tokens.tok_trie().decode_raw(tokens)
    }
}

/// The engine's real tokenizer, so that forced text is split as the model would split it.
struct TokenTable {
    tokenizer: Arc<dyn Tokenizer>,
    trie: TokTrie,
}

impl TokenTable {
    fn new(tokenizer: Arc<dyn Tokenizer>) -> Result<Self> {
        let vocabulary = tokenizer.vocabulary();
        let spelling = |piece: &Piece| {
            if piece.is_marker {
                [&[TokTrie::SPECIAL_TOKEN_MARKER], &piece.bytes[..]].concat()
            } else {
                piece.bytes.clone()
            }
        };
        let words: Vec<Vec<u8>> = vocabulary.pieces.iter().map(spelling).collect();
        let end = vocabulary.eos.context("the vocabulary has no end token")?;
        let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, end), &words);
        Ok(Self { tokenizer, trie })
    }
}

impl TokenizerEnv for TokenTable {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<Token> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            let tokens = self.tokenizer.tokenize(text);
            // SentencePiece puts a space first, and a marker's text must stay text.
            let is_exact = self.trie.decode_raw(&tokens) == text.as_bytes();
            if is_exact { tokens } else { self.trie.greedy_tokenize(text.as_bytes()) }
        })
    }
}
