//! The macro that gives each row of the table of operands its place in the public types.

use super::{Bias, Scale};
use crate::operator::Strides;

/// What says how an optional operand is stored.
pub(super) trait Stored {
    fn to_strides(self) -> Strides;
    fn from_strides(strides: Strides) -> Self;
}

impl Stored for Strides {
    fn to_strides(self) -> Strides {
        self
    }

    fn from_strides(strides: Strides) -> Strides {
        strides
    }
}

impl Stored for Bias {
    fn to_strides(self) -> Strides {
        self.strides()
    }

    fn from_strides(strides: Strides) -> Bias {
        Bias::Strided(strides)
    }
}

impl Stored for Scale {
    fn to_strides(self) -> Strides {
        self.strides()
    }

    fn from_strides(strides: Strides) -> Scale {
        Scale { per_channel: strides.row != 0, batch: strides.batch }
    }
}

/// A field of a description that says whether the problem has an operand, and how that is stored.
pub(super) trait Field {
    fn get(self) -> Option<Strides>;
    fn set(&mut self, strides: Option<Strides>);
}

impl<T: Stored> Field for Option<T> {
    fn get(self) -> Option<Strides> {
        self.map(T::to_strides)
    }

    fn set(&mut self, strides: Option<Strides>) {
        *self = strides.map(T::from_strides);
    }
}

/// The operand is one element.
impl Field for bool {
    fn get(self) -> Option<Strides> {
        self.then_some(Strides { row: 0, col: 0, batch: 0 })
    }

    fn set(&mut self, strides: Option<Strides>) {
        *self = strides.is_some();
    }
}

/// Declares the types that have a place for each operand. After an optional one's name come the type that states how it
/// is stored, and that of its elements. A flagged one is optional too, but has methods of its own.
macro_rules! operands {
    (
        required { $($required:tt)* }
        optional { $($(#[$doc:meta])* $Optional:ident $optional:ident($stated:ty, $element:ty): $optional_row:expr;)* }
        flagged { $($flagged:tt)* }
    ) => {
        operands!(@places { $($required)* } { $($(#[$doc])* $Optional $optional: $optional_row;)* $($flagged)* });

        impl<A: $crate::Element, B: $crate::Element, C: $crate::Element> super::Problem<A, B, C> {
            $($(#[$doc])*
            pub fn $optional(mut self, stored: impl Into<Option<$stated>>) -> Self {
                self.unchecked.set_strides(Operand::$Optional, stored.into().map(super::per_operand::Stored::to_strides));
                self
            })*
        }

        impl<'a, A: $crate::Element, B: $crate::Element, C: $crate::Element> super::Operands<'a, A, B, C> {
            $(#[doc = concat!("The buffer for [`", stringify!($optional), "`](super::Problem::", stringify!($optional), "), if the problem has that.")]
            pub fn $optional(mut self, buffer: impl Into<$crate::Slice<'a, $element>>) -> Self {
                self.inputs[Operand::$Optional as usize] = Some((buffer.into().bytes(), <$element as $crate::Element>::DTYPE));
                self
            })*
        }
    };
    (
        @places { $($Required:ident $required:ident: $required_row:expr;)* }
        { $($(#[$doc:meta])* $Optional:ident $optional:ident: $optional_row:expr;)* }
    ) => {
        /// One operand of a product. It is for wavetile's own bindings, and may change in any version.
        #[doc(hidden)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Operand { $($Required,)* $($Optional,)* }

        impl Operand {
            pub(crate) const COUNT: usize = [$(Self::$Required,)* $(Self::$Optional,)*].len();
            pub(crate) const ALL: [Operand; Self::COUNT] = [$(Self::$Required,)* $(Self::$Optional,)*];

            /// The optional operand that functions call `keyword`.
            pub fn optional(keyword: &str) -> Option<Operand> {
                match keyword { $(stringify!($optional) => Some(Self::$Optional),)* _ => None }
            }

            #[inline]
            pub(crate) fn row(self) -> &'static Row {
                use {$crate::gemm::problem::Axis::*, Operand::*};
                const ROWS: &[Row] = &[$($required_row,)* $($optional_row,)*];
                &ROWS[self as usize]
            }
        }

        impl Description {
            /// An operand's strides along its own axes, if the problem has it.
            #[inline]
            pub(crate) fn strides(&self, operand: Operand) -> Option<Strides> {
                match operand {
                    $(Operand::$Required => Some(self.$required),)*
                    $(Operand::$Optional => super::per_operand::Field::get(self.$optional),)*
                }
            }

            pub(super) fn set_strides(&mut self, operand: Operand, strides: Option<Strides>) {
                match operand {
                    $(Operand::$Required => self.$required = strides.unwrap_or(self.$required),)*
                    $(Operand::$Optional => super::per_operand::Field::set(&mut self.$optional, strides),)*
                }
            }
        }

        /// The fewest elements that each operand's buffer must hold; 0 for those that the problem lacks.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each field is named for its operand")]
        pub struct Lengths { $(pub $required: usize,)* $(pub $optional: usize,)* }

        impl Lengths {
            pub(super) fn of(length: impl Fn(Operand) -> usize) -> Lengths {
                Lengths { $($required: length(Operand::$Required),)* $($optional: length(Operand::$Optional),)* }
            }
        }

        /// The device address of each operand's first element, for
        /// [`Plan::launch_raw`](crate::gemm::Plan::launch_raw). Those that the problem does not use are ignored.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each field is named for its operand")]
        pub struct Addresses {
            $(pub $required: u64,)*
            $(pub $optional: u64,)*
            /// [`workspace_bytes`](crate::gemm::Plan::workspace_bytes) bytes, aligned to 16.
            pub workspace: u64,
        }

        impl Addresses {
            /// The three matrices, with the other addresses null.
            pub fn new($($required: u64),*) -> Addresses {
                Addresses { $($required,)* ..Addresses::default() }
            }

            pub(crate) fn from_list([$($required,)* $($optional,)*]: [u64; Operand::COUNT], workspace: u64) -> Addresses {
                Addresses { $($required,)* $($optional,)* workspace }
            }

            pub(crate) fn list(&self) -> [u64; Operand::COUNT] {
                [$(self.$required,)* $(self.$optional,)*]
            }
        }

        /// The operands of an [`ArrayProduct`](super::ArrayProduct). A and B are vectors or matrices. C has the
        /// [result's shape](super::ArrayProduct::shape), or one that their leading axes broadcast to.
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each field is named for its operand")]
        pub struct Arrays<'a> {
            $(pub $required: &'a $crate::operator::Array,)*
            $($(#[$doc])* pub $optional: Option<&'a $crate::operator::Array>,)*
        }

        impl<'a> Arrays<'a> {
            /// The factors and the result, with no other operand.
            pub fn new($($required: &'a $crate::operator::Array),*) -> Self {
                Arrays { $($required,)* $($optional: None,)* }
            }

            #[doc(hidden)]
            pub fn set(&mut self, operand: Operand, array: &'a $crate::operator::Array) {
                match operand {
                    $(Operand::$Required => self.$required = array,)*
                    $(Operand::$Optional => self.$optional = Some(array),)*
                }
            }

            pub(super) fn list(&self) -> [Option<&'a $crate::operator::Array>; Operand::COUNT] {
                [$(Some(self.$required),)* $(self.$optional,)*]
            }
        }
    };
}
pub(super) use operands;
