//! The examples against their CPU references, and against their pages in the manual.

mod attention;
mod products;
mod rows;
mod support;
