//! The generated profile.
