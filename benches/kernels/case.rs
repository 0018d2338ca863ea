//! A case's name: an operation, then words, `key=value` settings and flags, with slashes between.

use std::cell::Cell;

use anyhow::{Context, Result, bail};

pub struct Case<'a> {
    /// Each part, and whether it has been asked for. One that nobody asks for is a misspelling.
    parts: Vec<(&'a str, Cell<bool>)>,
}

impl<'a> Case<'a> {
    pub fn new(name: &'a str) -> Self {
        Self {
            parts: name.split('/').enumerate().map(|(i, part)| (part, Cell::new(i == 0))).collect(),
        }
    }

    pub fn operation(&self) -> &'a str {
        self.parts[0].0
    }

    /// The part at `position`, where the operation is at 0. `what` names it if it is missing.
    pub fn word(&self, position: usize, what: &str) -> Result<&'a str> {
        let (word, used) =
            self.parts.get(position).with_context(|| format!("the name lacks {what}"))?;
        used.set(true);
        Ok(word)
    }

    pub fn flag(&self, flag: &str) -> bool {
        self.find(|part| (part == flag).then_some(part)).is_some()
    }

    /// The text after `key=`.
    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.find(|part| part.strip_prefix(key)?.strip_prefix('='))
    }

    /// The number after `key=`, written as `1000` or `2^24`.
    pub fn optional(&self, key: &str) -> Result<Option<usize>> {
        let parse = |text: &str| match text.split_once('^') {
            Some((base, power)) => base.parse::<usize>().ok()?.checked_pow(power.parse().ok()?),
            None => text.parse().ok(),
        };
        let number =
            |text| parse(text).with_context(|| format!("`{key}={text}` is no whole number"));
        self.text(key).map(number).transpose()
    }

    pub fn number(&self, key: &str) -> Result<usize> {
        self.optional(key)?.with_context(|| format!("the name lacks `{key}=`"))
    }

    /// Refuses a part that nothing has asked for.
    pub fn finish(&self) -> Result<()> {
        match self.parts.iter().find(|(_, used)| !used.get()) {
            Some((part, _)) => bail!("`{part}` means nothing to `{}`", self.operation()),
            None => Ok(()),
        }
    }

    fn find(&self, matches: impl Fn(&'a str) -> Option<&'a str>) -> Option<&'a str> {
        self.parts.iter().find_map(|(part, used)| matches(part).inspect(|_| used.set(true)))
    }
}
