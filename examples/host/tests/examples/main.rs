//! The examples against their CPU references, and against their pages in the manual.

mod attention;
mod corners;
mod debugging;
mod manual;
mod products;
mod rows;
mod support;
