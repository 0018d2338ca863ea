//! Gives each kernel a PTX module of its own, whose text does not depend on where it was built.
//!
//! The driver compiles a whole module at once, so a small one makes a kernel's first call quick.

use std::collections::HashMap;
use std::path::Path;

use crate::error::{Error, Result};
use crate::items::{self, Item, tokens};

/// Marks a shared array's symbol. Its size in bytes follows, or `dynamic`.
const SHARED: &str = "$shared$";

/// CUDA's limit on a kernel's static arrays, in bytes.
const MAX_STATIC_SHARED: usize = 48 << 10;

/// The functions that the driver supplies.
const SYSTEM_CALLS: [&str; 1] = ["vprintf"];

/// Instructions past the baseline. A module that has one is made for the architecture that it needs.
const NEWER: [(&str, &str); 4] = [
    ("wgmma.", "sm_90a"),
    ("cp.async.bulk", "sm_90"),
    ("fence.proxy.async", "sm_90"),
    ("mma.sync.aligned.m16n8k8.row.col.f64", "sm_90"),
];

/// One kernel, with all that it needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// The kernel crate's top-level module that holds the kernel. Empty for the crate's root.
    pub family: String,
    /// The entry's name.
    pub symbol: String,
    /// The text.
    pub ptx: String,
}

impl Module {
    pub(crate) fn write_into(&self, folder: &Path) -> Result<()> {
        crate::write(&folder.join(&self.family).join(&self.symbol).with_extension("ptx"), &self.ptx)
    }
}

/// One module for each entry of `ptx`, sorted by symbol.
pub(crate) fn split(ptx: &str) -> Result<Vec<Module>> {
    let (header, items) = items::parse(ptx);
    // A definition comes after its prototype, and so replaces it.
    let by_name: HashMap<_, _> = items.iter().map(|item| (item.name(), item)).collect();
    let entries = items.iter().filter(|item| !item.note.is_empty());
    let mut modules =
        entries.map(|entry| extract(entry, &header, &by_name)).collect::<Result<Vec<_>>>()?;
    modules.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    Ok(modules)
}

/// What an entry refers to, directly or not, in the order of a walk that starts from it.
#[derive(Default)]
struct Needs<'a> {
    /// Each comes after those that it needs, and the entry is last.
    items: Vec<&'a Item>,
    shared: Vec<&'a str>,
    /// Names without the compiler's hashes.
    names: HashMap<&'a str, String>,
}

impl<'a> Needs<'a> {
    fn walk(&mut self, item: &'a Item, all: &HashMap<&str, &'a Item>) {
        let name = item.name();
        let is_public = !item.note.is_empty() || item.head.starts_with(".extern");
        let kind = if item.is_function() { "function" } else { "constant" };
        let plain =
            if is_public { name.to_owned() } else { format!("${kind}{}", self.names.len()) };
        self.names.insert(name, plain);
        for word in item.words().filter(|word| !word.starts_with(['%', '.', ' ', ','])) {
            if self.names.contains_key(word) {
                continue;
            } else if word.contains(SHARED) {
                self.names.insert(word, format!("$shared{}", self.shared.len()));
                self.shared.push(word);
            } else if let Some(needed) = all.get(word) {
                self.walk(needed, all);
            }
        }
        self.items.push(item);
    }

    /// `text` with plain names, and without the numbers that LLVM counts through a whole crate.
    fn rename(&self, text: &str) -> String {
        let mut prototypes = HashMap::new();
        let mut renamed = String::with_capacity(text.len());
        for word in tokens(text) {
            let parameter =
                word.rsplit_once("_param_").filter(|(owner, _)| self.names.contains_key(owner));
            if let Some(plain) = self.names.get(word) {
                renamed += plain;
            } else if let Some((_, index)) = parameter {
                renamed.extend(["$p", index]);
            } else if let Some((_, block)) =
                word.strip_prefix("$L__BB").and_then(|it| it.split_once('_'))
            {
                renamed.extend(["$L", block]);
            } else if word.starts_with("__local_depot") {
                renamed += "__local_depot";
            } else if let Some(prefix) =
                ["prototype_", "$L_brx_"].into_iter().find(|it| word.starts_with(it))
            {
                let next = prototypes.len();
                renamed += &format!("{prefix}{}", prototypes.entry(word).or_insert(next));
            } else {
                renamed += word;
            }
        }
        renamed
    }
}

fn extract(entry: &Item, header: &str, all: &HashMap<&str, &Item>) -> Result<Module> {
    let mut needs = Needs::default();
    needs.walk(entry, all);
    let (symbol, needed) = (entry.name().to_owned(), &needs.items[..needs.items.len() - 1]);
    let is_undefined =
        |item: &&&Item| item.head.starts_with(".extern") && !SYSTEM_CALLS.contains(&item.name());
    if let Some(missing) = needed.iter().find(is_undefined) {
        return Err(Error::UndefinedFunction {
            kernel: symbol,
            function: missing.name().to_owned(),
        });
    }

    let (mut text, mut bytes) = (format!("{header}\n"), 0_usize);
    for name in &needs.shared {
        text += &match name.rsplit(SHARED).next().and_then(|size| size.parse::<usize>().ok()) {
            Some(size) => {
                bytes = bytes.next_multiple_of(16) + size;
                format!(".shared .align 16 .b8 {name}[{size}];\n")
            }
            None => format!(".extern .shared .align 16 .b8 {name}[];\n"),
        };
    }
    if bytes > MAX_STATIC_SHARED {
        return Err(Error::TooMuchShared { kernel: symbol, bytes });
    }
    // All prototypes come first, since a constant or a function may name any function.
    let (functions, constants): (Vec<&Item>, _) =
        needed.iter().partition(|item| item.is_function());
    for item in functions.iter().chain(&constants) {
        text.extend([&item.head, ";\n"]);
    }
    for Item { head, body, .. } in functions {
        text.extend(body.iter().flat_map(|body| [head, "\n", body]));
    }
    let [path, bounds @ ..] = &entry.note[..] else { unreachable!("an entry has a note") };
    text.extend([
        &entry.head,
        "\n",
        &directives(bounds),
        entry.body.as_deref().unwrap_or_default(),
    ]);

    if let Some((_, target)) = NEWER.iter().find(|(instruction, _)| text.contains(instruction)) {
        text = text.replacen(".target sm_80", &format!(".target {target}"), 1);
    }

    let family = path.split("::").nth(1).unwrap_or_default().to_owned();
    Ok(Module { family, symbol, ptx: compact(&needs.rename(&text)) })
}

/// `text` without its indents and optional spaces, which are an eighth of it.
fn compact(text: &str) -> String {
    let tidy =
        |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ").replace(", ", ",");
    text.lines().map(|line| tidy(line) + "\n").collect()
}

/// The launch bounds, as the directives that follow an entry's parameters.
fn directives(bounds: &[String]) -> String {
    let [exact, threads, blocks] = bounds else { unreachable!("`#[kernel]` notes three numbers") };
    let size = if exact == "1" { ".reqntid" } else { ".maxntid" };
    let blocks = if blocks == "0" { String::new() } else { format!(".minnctapersm {blocks}\n") };
    format!("{size} {threads}, 1, 1\n{blocks}")
}
