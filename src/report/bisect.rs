//! What `bisect` found.
