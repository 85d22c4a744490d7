//! The public enums for the settings that a manifest spells as one word.
//!
//! They repeat the resource's enums, so that those can change without breaking a user's program.

use chsink_crds::spec;

/// Declares each enum, and its conversion to the enum of the same name in [`spec`].
macro_rules! choices {
    ($($(#[$doc:meta])+ $name:ident { $($(#[$variant_doc:meta])+ $variant:ident,)+ })+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])+ $variant,)+
        }

        impl $name {
            pub(super) fn in_spec(self) -> spec::$name {
                match self {
                    $(Self::$variant => spec::$name::$variant,)+
                }
            }
        }
    )+};
}

choices! {
    /// The format of a writer's inserts. All store the same values.
    InsertFormat {
        /// The least CPU for the server.
        Native,
        /// RowBinary, with names and types.
        RowBinary,
        /// An Arrow IPC stream.
        ArrowStream,
    }

    /// The compression of a writer's inserts.
    Compression {
        /// The least CPU.
        Lz4,
        /// The fewest bytes.
        Zstd,
        /// For proxies that know no other compression.
        Gzip,
        /// No compression.
        None,
    }

    /// What a writer does with a row that does not fit the table.
    OnBadRow {
        /// Reports the row, and keeps it in the spill as a dead letter.
        DeadLetter,
        /// Reports the row and drops it.
        Skip,
        /// Stops, having accepted exactly the rows before the bad one.
        Fail,
    }

    /// The envelope in which a writer's rows describe changes.
    ChangelogFormat {
        /// Records with the fields `operation`, `weight`, `emit_timestamp` and `event`.
        ZSet,
        /// Debezium's change events.
        Debezium,
    }

    /// The unit of a time that is given as a number, counted from 1970.
    TimeUnit {
        /// Days.
        Days,
        /// Seconds.
        Seconds,
        /// Milliseconds.
        Milliseconds,
        /// Microseconds.
        Microseconds,
        /// Nanoseconds.
        Nanoseconds,
    }
}
