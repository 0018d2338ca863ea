//! Turns a kernel into PTX entries on the GPU target, and into a typed handle on the CPU.

use heck::ToSnakeCase;
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{
    Error, FnArg, GenericArgument, GenericParam, Ident, ItemFn, PatType, Result, ReturnType,
};

use crate::options::{Instance, Options};

/// One entry: its symbol, and the function's generic arguments in their declared order.
struct Entry<'a> {
    symbol: String,
    arguments: Vec<&'a GenericArgument>,
}

struct Kernel<'a> {
    function: ItemFn,
    generics: Vec<Ident>,
    parameters: Vec<PatType>,
    /// `p0`, `p1` and so on: the parameters' own patterns need not be names.
    values: Vec<Ident>,
    entries: Vec<Entry<'a>>,
    bounds: TokenStream,
}

pub fn kernel(options: &Options, function: ItemFn) -> Result<TokenStream> {
    let kernel = Kernel::new(options, function)?;
    let (gpu, cpu) = (kernel.ptx_entries(), kernel.handle());
    Ok(quote!(#gpu #cpu))
}

impl<'a> Kernel<'a> {
    fn new(options: &'a Options, function: ItemFn) -> Result<Self> {
        let signature = &function.sig;
        if let ReturnType::Type(_, returned) = &signature.output {
            return Err(Error::new_spanned(
                returned,
                "a kernel returns nothing: write to a `GlobalMut`",
            ));
        }
        let parameter = |input: &FnArg| match input {
            FnArg::Typed(parameter) => Ok(parameter.clone()),
            FnArg::Receiver(_) => Err(Error::new_spanned(input, "a kernel is a free function")),
        };
        let generic = |generic: &GenericParam| match generic {
            GenericParam::Type(generic) => Ok(generic.ident.clone()),
            GenericParam::Const(generic) => Ok(generic.ident.clone()),
            GenericParam::Lifetime(_) => {
                Err(Error::new_spanned(generic, "a kernel borrows nothing"))
            }
        };
        let parameters: Vec<_> = signature.inputs.iter().map(parameter).collect::<Result<_>>()?;
        let generics: Vec<_> =
            signature.generics.params.iter().map(generic).collect::<Result<_>>()?;
        let entry = |instance| Entry::new(&signature.ident, &generics, instance);
        let entries = options.instances.iter().map(entry).collect::<Result<_>>()?;
        let bounds = [&options.threads, &options.max_threads, &options.min_blocks].map(|bound| {
            bound.as_ref().map_or(quote!(None), |value| quote!(Some((#value) as u32)))
        });
        let bounds = quote!(::warpsmith_std::kernel::Bounds::new(#(#bounds),*));
        let values = (0..parameters.len()).map(|i| format_ident!("p{i}")).collect();
        Ok(Self { function, generics, parameters, values, entries, bounds })
    }

    /// The function itself, and an entry that calls it for each instance.
    fn ptx_entries(&self) -> TokenStream {
        let Self { function, generics, values, bounds, .. } = self;
        let name = &function.sig.ident;
        let (declared, _, where_clause) = function.sig.generics.split_for_impl();
        let type_generics = function.sig.generics.type_params().map(|generic| &generic.ident);
        let types = self.parameters.iter().map(|parameter| &parameter.ty);
        let aliases: Vec<_> = (0..values.len()).map(|i| format_ident!("__Parameter{i}")).collect();
        let entries = self.entries.iter().map(|Entry { symbol, arguments }| {
            let instance = quote!(<__Instance<#(#arguments),*> as __Signature>);
            quote! {
                ::warpsmith_std::__entry! {
                    #symbol, #instance::BOUNDS, (#(#values: #instance::#aliases),*),
                    #name::<#(#arguments),*>
                }
            }
        });
        // The trait lets rustc itself put each instance's arguments into the types and bounds.
        quote! {
            #[cfg(target_arch = "nvptx64")]
            #[inline(always)]
            #function

            #[cfg(target_arch = "nvptx64")]
            const _: () = {
                struct __Instance #declared (::core::marker::PhantomData<(#(#type_generics,)*)>) #where_clause;
                trait __Signature {
                    const BOUNDS: ::warpsmith_std::kernel::Bounds;
                    #(type #aliases: ::warpsmith_std::Parameter;)*
                }
                #[allow(clippy::unnecessary_cast)]
                impl #declared __Signature for __Instance<#(#generics),*> #where_clause {
                    const BOUNDS: ::warpsmith_std::kernel::Bounds = #bounds;
                    #(type #aliases = #types;)*
                }
                #(#entries)*
            };
        }
    }

    /// A function of the same name and generics that returns the `Kernel`.
    fn handle(&self) -> TokenStream {
        let Self { generics, values, bounds, .. } = self;
        let ItemFn { attrs, vis, sig, block } = &self.function;
        let name = &sig.ident;
        let (declared, _, where_clause) = sig.generics.split_for_impl();
        let types = self.parameters.iter().map(|parameter| &parameter.ty);
        let names =
            self.parameters.iter().map(|parameter| parameter.pat.to_token_stream().to_string());
        let symbols = self.entries.iter().map(|Entry { symbol, arguments }| {
            let tests = sig.generics.params.iter().zip(generics).zip(arguments).map(|((kind, generic), value)| {
                match kind {
                    GenericParam::Const(_) => quote!(#generic == #value),
                    _ => quote!(::core::any::TypeId::of::<#generic>() == ::core::any::TypeId::of::<#value>()),
                }
            });
            quote!(if true #(&& #tests)* { break 'symbol Some(#symbol); })
        });
        let instances = self.entries.iter().map(|entry| &entry.symbol);
        quote! {
            #[cfg(not(target_arch = "nvptx64"))]
            #(#attrs)*
            #[inline]
            #[must_use]
            #[allow(clippy::type_complexity, clippy::unnecessary_cast, unused_braces)]
            #vis fn #name #declared () -> ::warpsmith_std::Kernel<(#(#types,)*)> #where_clause {
                #sig #block
                ::warpsmith_std::Kernel::new(
                    stringify!(#name),
                    'symbol: { #(#symbols)* None },
                    || &[#(#instances),*],
                    &[#(#names),*],
                    const { #bounds },
                    {
                        #[allow(unused_unsafe)]
                        // SAFETY: whoever launches a kernel answers for what it asks.
                        |(#(#values,)*)| unsafe { #name::<#(#generics),*>(#(#values),*) }
                    },
                )
            }
        }
    }
}

impl<'a> Entry<'a> {
    fn new(function: &Ident, generics: &[Ident], instance: &'a Instance) -> Result<Self> {
        if let Some((stray, _)) = instance.iter().find(|(name, _)| !generics.contains(name)) {
            return Err(Error::new_spanned(stray, "the kernel has no such generic parameter"));
        }
        let argument = |generic: &Ident| {
            let missing = || format!("list its values: `#[kernel(for {generic} in [..])]`");
            let found = instance.iter().find(|(name, _)| name == generic);
            found.map(|(_, value)| value).ok_or_else(|| Error::new_spanned(generic, missing()))
        };
        let arguments: Vec<_> = generics.iter().map(argument).collect::<Result<_>>()?;
        let suffix = arguments.iter().map(|value| {
            value.to_token_stream().to_string().replace('-', "minus ").to_snake_case()
        });
        let symbol =
            suffix.fold(function.unraw().to_string(), |symbol, word| format!("{symbol}_{word}"));
        Ok(Self { symbol, arguments })
    }
}
