//! History as JSON Lines.
