//! The user's files, secrets and machine come to no harm.
