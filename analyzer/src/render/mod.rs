//! A report in each of its formats.

mod groups;
pub mod json;
mod page;
pub mod text;
mod words;

pub use page::Style;
