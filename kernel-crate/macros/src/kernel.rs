//! `#[kernel]`: a launcher that holds the body and, on a GPU, the records that the builder looks for.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Error, FnArg, GenericParam, Generics, ItemFn, Result, ReturnType, Signature, WherePredicate, parse_quote};

use crate::instances::{self, Value};
use crate::options::Options;
use crate::parameters::{self, Launched, Parameters, with_lifetime};
use crate::{conditions, tokens};

pub fn expand(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let fresh = tokens::fresh_names(quote!(#options #function));
    let (head, body) = tokens::split_body(function);
    let (head, stand_in) = (tokens::regroup(head), body.as_ref().map(|_| quote!({})));
    let ItemFn { attrs, vis, mut sig, .. } = syn::parse2(quote!(#head #stand_in))?;
    if let Some((condition, [holds, fails])) = conditions::split(&sig)? {
        return Ok(quote! {
            #[cfg(#condition)] #[::wavetile_kernel::kernel(#options)] #(#attrs)* #vis #holds #body
            #[cfg(not(#condition))] #[::wavetile_kernel::kernel(#options)] #(#attrs)* #vis #fails #body
        });
    }
    let options = Options::parse(options, &sig.generics)?;
    let instances = instances::product(&options.lists, &sig.generics)?;
    check(&sig)?;
    let parameters = Parameters::take(&mut sig)?;
    let generics = without_lifetimes(&sig.generics, &parameters.launched);
    // It stands where the kernel's name does, since that is where rustc's hints add a lifetime.
    let mut inner = fresh("body");
    inner.set_span(sig.ident.span());
    let launcher = std::mem::replace(&mut sig.ident, inner);

    let kernel = Kernel { launcher: &launcher, body: &sig, generics: &generics, options, parameters, fresh: &fresh };
    let (template, empty_call) = (kernel.template(), kernel.choice(&instances));
    let (launch, call, unsafety) = (quote!(::wavetile_kernel::launch), fresh("call"), &sig.safety);
    let names: Vec<_> = kernel.parameters.launched.iter().map(|it| &it.name).collect();
    let types = kernel.parameters.launched.iter().map(|it| with_lifetime(&it.ty, quote!('call)));
    let (declared, bounds) = (generics.params.iter(), &generics.where_clause);
    let inline = (!attrs.iter().any(|it| it.path().is_ident("inline"))).then(|| quote!(#[inline]));
    Ok(quote! {
        #(#attrs)*
        #[allow(clippy::too_many_arguments, clippy::type_complexity, mismatched_lifetime_syntaxes)]
        #inline
        #vis #unsafety fn #launcher<'call, #(#declared),*>(#(#names: #types),*) -> #launch::Call<'call> #bounds {
            // Being inline, the body is instantiated only where a record points to it.
            #[inline]
            #sig #body

            #template
            let mut #call = #empty_call;
            #(#launch::Argument::pack(&#names, &mut #call);)*
            #call
        }
    })
}

struct Kernel<'a> {
    launcher: &'a Ident,
    body: &'a Signature,
    /// Those of the launcher, less its lifetime.
    generics: &'a Generics,
    options: Options,
    parameters: Parameters,
    fresh: &'a dyn Fn(&str) -> Ident,
}

impl Kernel<'_> {
    /// A type with the kernel's generic parameters, and all that its instances have in common.
    fn template(&self) -> TokenStream {
        let Options { waves, name, targets, cluster, occupancy, allow_scratch, allow_agprs, overlap, .. } =
            &self.options;
        let name = name.as_ref().map_or(self.launcher.unraw().to_string().to_token_stream(), |name| quote!(#name));
        let [template, enter, frame, arguments] = ["Kernel", "enter", "frame", "arguments"].map(self.fresh);
        let (launch, private) = (quote!(::wavetile_kernel::launch), quote!(::wavetile_kernel::launch::__private));
        let (generics, own, bounds) = self.generics.split_for_impl();
        let (body, turbofish) = (&self.body.ident, own.as_turbofish());
        let phantoms = self.generics.type_params().map(|it| &it.ident);

        let Parameters { lds, launched } = &self.parameters;
        let types = launched.iter().map(|it| &it.ty);
        let tuple = with_lifetime(&quote!((#(#types,)*)), quote!('static));
        let (mut fields, mut promises, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (index, Launched { name, ty, aligned }) in launched.iter().enumerate() {
            let (name, index, shape) =
                (name.unraw().to_string(), syn::Index::from(index), parameters::shape(ty, *aligned));
            let offset = quote!(::core::mem::offset_of!(#tuple, #index));
            fields.push(quote!(#launch::Field { name: #name, offset: #offset, shape: #shape }));
            promises.push(parameters::promise(quote!(#arguments.#index), ty, *aligned));
            values.push(quote!(#arguments.#index));
        }
        let mut lds_bytes = quote!(0);
        if let Some((ty, position)) = lds {
            values.insert(*position, quote!(<#ty as ::wavetile_kernel::tile::Shared>::at(0)));
            lds_bytes = quote!(<#ty as ::wavetile_kernel::tile::Shared>::BYTES);
        }
        quote! {
            #[inline]
            unsafe extern "C" fn #enter #generics(#frame: *const ::core::primitive::u8) #bounds {
                // SAFETY: the entry point fills in every field, and calls this once per thread. The launch has checked
                // the promises.
                unsafe {
                    #[allow(unused_mut, unused_variables, clippy::let_unit_value)]
                    let mut #arguments = #frame.cast::<#tuple>().read();
                    #(#promises)*
                    #body #turbofish(::wavetile_kernel::tile::Workgroup::new(), #(#values),*)
                }
            }

            #[allow(dead_code)]
            struct #template #generics(::core::marker::PhantomData<(#(*const #phantoms,)*)>) #bounds;
            #[allow(dead_code)]
            impl #generics #private::Template for #template #own #bounds {
                const NAME: &'static ::core::primitive::str = #name;
                const FIELDS: &'static [#launch::Field] = &[#(#fields),*];
                const ARGUMENTS: ::core::any::TypeId = ::core::any::TypeId::of::<#tuple>();
                const BODY: #private::Body = #enter #turbofish;
                const TARGETS: &'static [::wavetile_kernel::Target] = {
                    #[allow(unused_imports)]
                    use ::wavetile_kernel::Target::*;
                    &(#targets)
                };
                const FACTS: #private::Facts = #private::Facts {
                    frame_bytes: ::core::mem::size_of::<#tuple>(),
                    waves: #waves,
                    lds_bytes: #lds_bytes,
                    cluster: #cluster,
                    occupancy: #occupancy,
                    allow_scratch: #allow_scratch,
                    allow_agprs: #allow_agprs,
                    overlap: #overlap,
                };
            }
        }
    }

    /// A block that declares one instance, and gives it as a `Listed`.
    fn instance(&self, values: &[Value]) -> TokenStream {
        let [template, instance, signature, record] = ["Kernel", "Instance", "SIGNATURE", "RECORD"].map(self.fresh);
        let [of, symbol, wanted] = ["Of", "SYMBOL", "WANTED"].map(self.fresh);
        let private = quote!(::wavetile_kernel::launch::__private);
        let (arguments, records) = (values.iter().map(|it| &it.argument), values.iter().map(|it| &it.record));
        let is_unsafe = matches!(self.body.safety, syn::Safety::Unsafe(_));
        let name = quote!(<#of as #private::Template>::NAME);
        let spelt = match values {
            [] => name,
            _ => quote!(const { &#private::symbol(#name, <#instance as #private::Instance>::GENERICS) }.as_str()),
        };
        quote!({
            type #of = #template<#(#arguments),*>;
            const #symbol: &::core::primitive::str = #spelt;
            // Hashing the arguments is slow in a constant, and a GPU's build needs it only for its own kernels.
            static #signature: #private::Signature = if #wanted || !::core::cfg!(any(target_arch = "amdgpu", target_arch = "nvptx64")) {
                #private::Signature::new(::core::module_path!(), #symbol, #is_unsafe, <#of as #private::Template>::FIELDS)
            } else {
                #private::Signature::refused(#symbol, "it is left out of this build")
            };

            #[allow(dead_code)]
            struct #instance;
            #[allow(dead_code)]
            impl #private::Instance for #instance {
                type Of = #of;
                const GENERICS: &'static [#private::Generic] = &[#(#records),*];
                const SIGNATURE: &'static #private::Signature = &#signature;
            }

            #[allow(dead_code)]
            const #wanted: ::core::primitive::bool = #private::wanted(
                #symbol,
                ::core::option_env!("WAVETILE_KERNEL_FILTER"),
                <#of as #private::Template>::TARGETS,
            ) && #private::is_in_share(#symbol, ::core::option_env!("WAVETILE_KERNEL_SHARE"));
            #[cfg(any(target_arch = "amdgpu", target_arch = "nvptx64"))]
            // rustc emits every static. `#[used]` would make invalid bitcode for AMD.
            #[allow(dead_code)]
            #[unsafe(link_section = ".wavetile.kernel")]
            static #record: #private::Record = #private::Select::<#instance, #wanted>::RECORD;
            #private::Listed::of::<#instance>()
        })
    }

    /// A call, with no arguments yet, of the instance that the launcher is called with.
    ///
    /// Constants cannot compare types, so the check at compile time goes by the arguments that they give. Those that
    /// show in no argument are left to the launch.
    fn choice(&self, instances: &[Vec<Value>]) -> TokenStream {
        let private = quote!(::wavetile_kernel::launch::__private);
        if self.generics.params.is_empty() {
            let only = self.instance(&[]);
            return quote!(#private::call(const { #only.signature }));
        }
        let (template, own) = ((self.fresh)("Kernel"), self.generics.split_for_impl().1);
        let key = |ty: &TokenStream, arguments: Vec<TokenStream>| {
            let constants = self.generics.params.iter().zip(arguments).filter_map(|pair| match pair {
                (GenericParam::Const(syn::ConstParam { ty, .. }), value) => {
                    Some(quote!(::core::convert::identity::<#ty>(#value) as ::core::primitive::i128))
                }
                _ => None,
            });
            quote!(#private::key(<#ty as #private::Template>::FIELDS, &[#(#constants),*]))
        };
        let asked = quote!(#template #own);
        let names = self.generics.params.iter().filter_map(instances::name).map(ToTokens::to_token_stream);
        let asked_key = key(&asked, names.collect());
        let (mut types, mut keys) = (Vec::new(), Vec::new());
        for values in instances {
            let arguments: Vec<_> = values.iter().map(|it| it.argument.clone()).collect();
            let ty = quote!(#template<#(#arguments),*>);
            keys.push(key(&ty, arguments));
            types.push(ty);
        }
        let (blocks, positions) = (instances.iter().map(|values| self.instance(values)), 0..instances.len());
        let [known, listed] = ["KEYS", "LISTED"].map(self.fresh);
        let lists: Vec<_> = self.options.lists.iter().map(|list| &*list.text).collect();
        let name = self.launcher.unraw().to_string();
        let refusal = format!("`{name}` has no instance for these types and constants: it lists {}", lists.join(", "));
        quote!({
            const #known: &[::core::primitive::u64] = &[#(#keys),*];
            const #listed: &[#private::Listed] = &[#(#blocks),*];
            const { #private::require_listed(#asked_key, #known, #refusal) };
            #(if #private::is::<#asked, #types>() { #private::call_among(#listed, #positions) } else)* {
                #private::call(const { &#private::Signature::refused(#name, #refusal) })
            }
        })
    }
}

fn check(signature: &Signature) -> Result<()> {
    if let ReturnType::Type(_, ty) = &signature.output {
        return Err(Error::new_spanned(ty, "a kernel returns nothing: write results through a `ViewMut`"));
    }
    if signature.asyncness.is_some() || signature.constness.is_some() || signature.abi.is_some() {
        return Err(Error::new_spanned(signature, "a kernel cannot be `async`, `const` or `extern`"));
    }
    let is_mark = |it: &syn::Attribute| it.path().is_ident("lds") || it.path().is_ident("aligned");
    match signature.inputs.first() {
        Some(FnArg::Typed(first)) if !first.attrs.iter().any(is_mark) => Ok(()),
        _ => Err(Error::new_spanned(signature, "a kernel's first parameter is its `Workgroup`")),
    }
}

/// The types and constants among `generics`, with their bounds and those that a launcher needs.
fn without_lifetimes(generics: &Generics, launched: &[Launched]) -> Generics {
    let lifetimes: Vec<_> = generics.lifetimes().map(|it| it.lifetime.ident.clone()).collect();
    let lasting = |tokens: TokenStream| tokens::rename_lifetimes(tokens, &lifetimes, "static");
    let declared = generics.params.iter().filter(|it| instances::name(it).is_some()).map(|it| lasting(quote!(#it)));
    let mut kept: Generics = parse_quote!(<#(#declared),*>);
    if kept.params.is_empty() {
        return Generics::default();
    }
    let written = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let mut bounds: Vec<_> =
        written.filter(|it| !matches!(it, WherePredicate::Lifetime(_))).map(|it| lasting(quote!(#it))).collect();
    for syn::TypeParam { ident, bounds: own, colon_token, .. } in kept.type_params_mut() {
        // Clippy would blame the user for bounds in two places.
        let own = std::mem::take(own);
        *colon_token = None;
        bounds.push(quote!(#ident: 'static + #own));
        // As in `by: T` or `[T::Acc; 2]`. A view needs no bound, and one with a lifetime would tie it to `'static`.
        let starts = |ty: &&TokenStream| tokens::words((*ty).clone()).first().is_some_and(|word| ident.unraw() == word);
        let types = launched.iter().map(|it| &it.ty).filter(starts);
        bounds.extend(types.map(|ty| quote!(#ty: ::wavetile_kernel::launch::Argument)));
    }
    kept.where_clause = Some(parse_quote!(where #(#bounds),*));
    kept
}
