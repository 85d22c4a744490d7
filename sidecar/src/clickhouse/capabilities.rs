//! What differs between the releases of ClickHouse. It is learned with each full reading of a table.

use chsink_core::encoder::{Plan, RowDefaults};
use chsink_core::schema::{Mismatch, Type, sql};
use chsink_crds::spec::InsertFormat;
use serde::Deserialize;

use super::{ClickHouseError, Client, ServerInfo};

/// The setting under which RowBinary has the text of a JSON column.
pub const JSON_AS_TEXT: &str = "input_format_binary_read_json_as_string";
/// The first release that is known to tell views apart by their names when it deduplicates.
const VIEWS_BY_NAME_SINCE: [u32; 2] = [25, 5];
const JSON_FIX: &str = "; upgrade it to 25.5 or later, or use String";
const ARROW_FIX: &str = " as Arrow; upgrade it, or use another insertFormat";

/// A kind of type that older releases do not read rightly from Arrow.
struct ArrowGap {
    is_in: fn(&Type) -> bool,
    /// The first release that is known to read it.
    closed_since: [u32; 2],
}

const ARROW_GAPS: [ArrowGap; 2] = [
    ArrowGap {
        is_in: |of| matches!(of, Type::Tuple(elements) if elements.is_empty()),
        closed_since: [25, 5],
    },
    // Its NULL is stored as a tuple of defaults.
    ArrowGap {
        is_in: |of| matches!(of, Type::Nullable(inner) if matches!(**inner, Type::Tuple(_))),
        closed_since: [26, 7],
    },
];

#[derive(Clone, Copy)]
pub struct Capabilities {
    pub row_defaults: RowDefaults,
    /// Whether a JSON column can be sent as text, which is the only way in which chsink sends one.
    takes_json: bool,
    release: [u32; 2],
    /// A view's target sees an insert's token joined with the view's UUID, not with its name.
    pub(super) knows_views_by_uuid: bool,
}

impl Capabilities {
    pub async fn read(client: &Client, server: &ServerInfo) -> Result<Self, ClickHouseError> {
        #[derive(Deserialize)]
        struct FormatRow {}

        let typed =
            "SELECT name FROM system.formats WHERE name = 'RowBinaryWithNamesAndTypesAndDefaults'";
        let row_defaults = match client.rows::<FormatRow>(typed).await {
            Ok(found) if !found.is_empty() => RowDefaults::Typed,
            Err(error) if !error.is_denied() => return Err(error),
            _ => RowDefaults::Bare,
        };
        let mut numbers = server.version.split('.').map_while(|part| part.parse().ok());
        let release = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        Ok(Self {
            row_defaults,
            takes_json: server.has_setting(JSON_AS_TEXT),
            release,
            knows_views_by_uuid: release < VIEWS_BY_NAME_SINCE,
        })
    }

    /// Fails, naming each such column, if the server cannot be sent the type of some column.
    pub fn suit(&self, plan: &Plan, format: InsertFormat) -> Result<(), Mismatch> {
        let json =
            plan.json_columns().filter(|_| !self.takes_json).map(|column| (column, JSON_FIX));
        let is_arrow = format == InsertFormat::ArrowStream;
        let gaps = ARROW_GAPS.iter().filter(|gap| is_arrow && self.release < gap.closed_since);
        let arrow =
            gaps.flat_map(|gap| plan.columns_holding(gap.is_in)).map(|column| (column, ARROW_FIX));
        let unsuited = json.chain(arrow).map(|(column, fix)| {
            let name = sql::shown(&column.name);
            format!(
                "column {name}: this release of ClickHouse cannot be sent {}{fix}",
                column.type_name
            )
        });
        let problems: Vec<_> = unsuited.collect();
        if problems.is_empty() { Ok(()) } else { Err(Mismatch(problems)) }
    }

    /// A warning if some inserts must go without their columns' types.
    pub fn warning(&self, plan: &Plan, format: InsertFormat) -> Option<String> {
        let column = plan.needing_row_defaults(format).next()?;
        (self.row_defaults == RowDefaults::Bare).then(|| {
            format!(
                "when only some rows leave column {} to its DEFAULT, this server takes the insert \
                 without its types, so a column that is retyped at that instant can get wrong \
                 values; stop producers and flush before you retype one",
                sql::shown(&column.name)
            )
        })
    }
}
