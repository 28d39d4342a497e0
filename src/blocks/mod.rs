//! The guidance that an engine is handed: rules, context and memory, as a list of pieces.
//!
//! ```
//! use kinet::blocks::{Block, Blocks, Piece};
//!
//! let mut blocks = Blocks::default();
//! blocks.push(Piece::new(Block::Memory, "notes", "Notes", "The shop sells tea."));
//! blocks.push(Piece::new(Block::Rules, "house-rules", "House rules", "Prices are in cents."));
//! assert_eq!(blocks.report()[0].source, "house-rules");
//! assert!(blocks.text().contains("The shop sells tea."));
//! ```

mod channel;
mod globs;
mod list;
mod piece;

pub use channel::{Channel, Happened, Receipt, Survivors};
pub use globs::Globs;
pub(crate) use globs::parse_glob;
pub use list::Blocks;
pub(crate) use list::paragraphs;
pub use piece::{Block, Piece, PieceReport, PieceStatus, Place, When};
