//! Parses what stands between the parentheses of `#[kernel(..)]`.

use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, GenericArgument, Ident, Result, Token, bracketed, parenthesized, token};

/// A value for some of a kernel's generic parameters.
pub type Instance = Vec<(Ident, GenericArgument)>;

pub struct Options {
    pub threads: Option<Expr>,
    pub max_threads: Option<Expr>,
    pub min_blocks: Option<Expr>,
    /// The product of all `for` clauses. Without any, that is one empty instance.
    pub instances: Vec<Instance>,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut options = Self {
            threads: None,
            max_threads: None,
            min_blocks: None,
            instances: vec![Vec::new()],
        };
        while !input.is_empty() {
            if input.peek(Token![for]) {
                let choices = for_clause(input)?;
                let extend = |instance: &Instance| -> Vec<_> {
                    choices.iter().map(|choice| [&instance[..], choice].concat()).collect()
                };
                options.instances = options.instances.iter().flat_map(extend).collect();
            } else {
                options.bound(input)?;
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

impl Options {
    /// `name = value`
    fn bound(&mut self, input: ParseStream) -> Result<()> {
        let name: Ident = input.parse()?;
        let refuse = |why| Err(Error::new(name.span(), why));
        let slot = match name.to_string().as_str() {
            "threads" => &mut self.threads,
            "max_threads" => &mut self.max_threads,
            "min_blocks" => &mut self.min_blocks,
            _ => {
                return refuse(
                    "expected `threads`, `max_threads`, `min_blocks` or `for T in [..]`",
                );
            }
        };
        input.parse::<Token![=]>()?;
        if slot.replace(input.parse()?).is_some() {
            return refuse("this option is given twice");
        }
        if self.threads.is_some() && self.max_threads.is_some() {
            return refuse("give `threads` or `max_threads`, not both");
        }
        Ok(())
    }
}

/// `for T in [f32, f64]` or `for (T, N) in [(f32, 4), (f64, 2)]`
fn for_clause(input: ParseStream) -> Result<Vec<Instance>> {
    input.parse::<Token![for]>()?;
    let is_tuple = input.peek(token::Paren);
    let names: Vec<Ident> = one_or_tuple(input, is_tuple)?;
    input.parse::<Token![in]>()?;
    let list;
    bracketed!(list in input);
    let mut choices = Vec::new();
    loop {
        let span = list.span();
        let values = one_or_tuple(&list, is_tuple)?;
        if values.len() != names.len() {
            return Err(Error::new(span, format!("expected {} values", names.len())));
        }
        choices.push(names.iter().cloned().zip(values).collect());
        if list.parse::<Option<Token![,]>>()?.is_none() || list.is_empty() {
            return Ok(choices);
        }
    }
}

fn one_or_tuple<T: Parse>(input: ParseStream, is_tuple: bool) -> Result<Vec<T>> {
    if !is_tuple {
        return Ok(vec![input.parse()?]);
    }
    let items;
    parenthesized!(items in input);
    Ok(Punctuated::<T, Token![,]>::parse_terminated(&items)?.into_iter().collect())
}
