//! Keeping files in a ref of a remote repository.
