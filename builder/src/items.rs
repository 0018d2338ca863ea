//! Reads the PTX that LLVM prints as a list of top-level items.

/// What `#[kernel]` leaves in an entry's body, followed by its module path and its bounds.
const ENTRY_NOTE: &str = "// warpsmith-entry ";

/// A variable, a function or a prototype.
pub(crate) struct Item {
    /// All that precedes the body: for an item without one, all but its semicolon.
    pub head: String,
    pub body: Option<String>,
    /// The words after [`ENTRY_NOTE`].
    pub note: Vec<String>,
}

impl Item {
    pub fn is_function(&self) -> bool {
        self.head.split_whitespace().take(2).any(|word| word == ".func" || word == ".entry")
    }

    /// The first word that is no directive, number or return value.
    pub fn name(&self) -> &str {
        let is_name = |word: &&str| !word.starts_with(|c: char| c == '.' || c.is_ascii_digit());
        let mut words = self.head.split(|c: char| c.is_whitespace() || "()[;".contains(c));
        words
            .find(|word| !word.is_empty() && is_name(word) && !word.starts_with("func_retval"))
            .unwrap_or_default()
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        tokens(&self.head).chain(tokens(self.body.as_deref().unwrap_or_default()))
    }
}

/// Cuts text into words and what lies between them, so that nothing is lost.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%.".contains(byte);
    let mut start = 0;
    text.as_bytes().chunk_by(move |a, b| in_word(a) == in_word(b)).map(move |chunk| {
        start += chunk.len();
        &text[start - chunk.len()..start]
    })
}

/// The module's header, and its items without their comments.
pub(crate) fn parse(ptx: &str) -> (String, Vec<Item>) {
    let (mut header, mut items) = (String::new(), Vec::new());
    let (mut head, mut body, mut note) = (String::new(), String::new(), Vec::new());
    let mut depth = 0;
    for line in ptx.lines() {
        if let Some((_, words)) = line.split_once(ENTRY_NOTE) {
            note = words.split_whitespace().map(str::to_owned).collect();
        }
        let line = line.split("//").next().unwrap_or_default().trim_end();
        if line.is_empty() {
            continue;
        }
        let text = if depth > 0 || line == "{" {
            depth += line.matches('{').count();
            depth -= line.matches('}').count();
            &mut body
        } else if [".version", ".target", ".address_size"].iter().any(|it| line.starts_with(it)) {
            &mut header
        } else {
            &mut head
        };
        text.extend([line, "\n"]);
        if depth == 0 && (!body.is_empty() || head.ends_with(";\n")) {
            items.push(Item {
                head: std::mem::take(&mut head).trim_end_matches([';', '\n']).to_owned(),
                body: Some(std::mem::take(&mut body)).filter(|body| !body.is_empty()),
                note: std::mem::take(&mut note),
            });
        }
    }
    (header, items)
}
