//! The `#[kernel]` attribute. Use it through `warpsmith-std`, which documents it.

mod expand;
mod options;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Makes a function a GPU kernel.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let (options, function) = (parse_macro_input!(options), parse_macro_input!(function));
    expand::kernel(&options, function).unwrap_or_else(syn::Error::into_compile_error).into()
}
