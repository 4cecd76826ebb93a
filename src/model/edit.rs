//! What a change did to a test's own code.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Nothing that the sources show.
    None,
    Added,
    /// Its body differs.
    Changed,
    /// Its function had another name. `changed`: its body differs too.
    Renamed {
        from: String,
        changed: bool,
    },
}
