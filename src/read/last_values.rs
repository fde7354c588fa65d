//! Tells whether a file was cut within its very last value.

use std::collections::HashSet;

/// The values of the field that ends a record. Many programs write no last line end, so only these can show that a file was cut.
#[derive(Default)]
pub struct LastValues {
    newest: Vec<u8>,
    /// The first distinct values before the newest.
    earlier: HashSet<Vec<u8>>,
    rows: usize,
}

impl LastValues {
    const MOST_KEPT: usize = 100;
    const LONGEST_KEPT: usize = 200;

    pub fn add(&mut self, value: &[u8]) {
        if self.rows > 0
            && self.earlier.len() < Self::MOST_KEPT
            && !self.earlier.contains(&self.newest)
        {
            self.earlier.insert(self.newest.clone());
        }
        value[..value.len().min(Self::LONGEST_KEPT)].clone_into(&mut self.newest);
        self.rows += 1;
    }

    /// The newest value is the start of one of a few words, or is shorter than times or digests that all have one length.
    pub fn looks_cut(&self) -> bool {
        let Self { newest, earlier, rows } = self;
        if *rows < 4 || newest.is_empty() || earlier.contains(newest) {
            return false;
        }
        let are_few = 2 * earlier.len() < *rows && earlier.len() < Self::MOST_KEPT;
        let starts_a_word = |word: &Vec<u8>| {
            word.strip_prefix(&newest[..]).is_some_and(|rest| rest[0].is_ascii_alphabetic())
        };
        let length = earlier.iter().next().map_or(0, Vec::len);
        let is_a_code = |value: &Vec<u8>| {
            value.len() == length
                && 2 * value.iter().filter(|byte| byte.is_ascii_digit()).count() > length
        };
        let are_codes = (16..Self::LONGEST_KEPT).contains(&length) && earlier.iter().all(is_a_code);
        (are_few && earlier.iter().any(starts_a_word)) || (are_codes && newest.len() < length)
    }
}
