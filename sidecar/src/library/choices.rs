//! The choices that a manifest spells as one word. They are declared again here so that the
//! resource's types can change without breaking a program.

use chsink_crds::spec;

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
        /// For proxies that know no other.
        Gzip,
        /// No compression.
        None,
    }

    /// What a writer does with a row that does not fit the table.
    OnBadRow {
        /// Reports it, and keeps it in the spill as a dead letter.
        DeadLetter,
        /// Reports it and drops it.
        Skip,
        /// Stops, having accepted exactly the rows before it.
        Fail,
    }

    /// The envelope in which a writer's rows describe changes.
    ChangelogFormat {
        /// `operation`, `weight`, `emit_timestamp` and `event`.
        ZSet,
        /// Debezium's change events.
        Debezium,
    }

    /// What a time that is given as a number counts since 1970.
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
