//! The functions of ClickHouse that are known to be steady: their value depends only on their
//! arguments. Any other function counts as unsteady, which can only understate a guarantee.

/// A family's members go on with a capital letter, a digit or nothing, as `toDate` and `emptyArrayInt8`
/// do. So `today` is not of the family `to`.
const FAMILIES: &str = "accurateCast add any arg array avg base bit bitmap cityHash concat count crc \
    cut date decode decrypt divide domain empty encode encrypt endsWith extract farmFingerprint farmHash first \
    firstSignificantSubdomain floor format from geo greatest group h3 halfMD5 has hex hilbert int \
    IPv4 IPv6 is javaHash JSON jump last least left length log lower map match max median metroHash \
    min modulo morton multi multiply murmurHash ngram normalize not parse path position pow quantile \
    quantiles query readWKB readWKT regexp reinterpret replace reverse right round SHA simpleJSON sipHash split \
    startsWith substring subtract sum timeSlot to top topLevelDomain translate trim try tuple uniq \
    URL UUID visitParam with wyHash xxh xxHash";

/// Other functions, in lower case. Aggregates are here and above, for the queries of views.
const NAMES: &str = "_cast abs age alphatokens and assumenotnull bin blake3 cast casewithexpression cbrt \
    ceil ceiling char char_length character_length coalesce cos crc32 crc64 date_add date_diff \
    date_sub date_trunc day equals exp extracturlparameter farmfingerprint64 fragment from_unixtime \
    gcd greater greaterorequals hour identity if ifnotfinite ifnull ilike in indexof json_exists \
    json_query json_value lcase lcm less lessorequals like ln locate lpad ltrim makedate makedate32 \
    makedatetime makedatetime64 materialize md4 md5 minus minute mod month negate netloc \
    normalizedqueryhash nullif or plus port positivemodulo power protocol range repeat rpad rtrim \
    second sign sin space sqrt substr throwif timestamp tokens transform trunc truncate ucase unbin \
    unhex upper upperutf8 xor year yyyymmddtodate defaultvalueoftypename defaultvalueofargumenttype";

/// The members of the families that are not steady, in lower case.
const EXCEPTIONS: &str = "addresstoline addresstolinewithinlines addresstosymbol arraypartialshuffle \
    arrayrandomsample arrayshuffle grouparraysample hascolumnintable hasthreadfuzzer isconstant \
    logtrace queryid tocolumntypename arraypartialreversesort arraypartialsort datetimetouuidv7";

pub fn is_steady_function(name: &str) -> bool {
    let is_in = |list: &str| list.split(' ').any(|listed| listed.eq_ignore_ascii_case(name));
    let is_of_family = |family| {
        name.strip_prefix(family)
            .is_some_and(|rest| !rest.starts_with(|next: char| next.is_lowercase() || next == '_'))
    };
    (is_in(NAMES) || FAMILIES.split(' ').any(is_of_family)) && !is_in(EXCEPTIONS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_calls_no_listed_function_nondeterministic() {
        // `arrayJoin` is marked so only because it changes the number of rows.
        let unsteady = chsink_harness::Database::create().sorted(
            "SELECT name FROM system.functions WHERE NOT deterministic AND name != 'arrayJoin'",
        );
        assert!(unsteady.contains(&"now".into()));
        let listed = Vec::from_iter(unsteady.iter().filter(|name| is_steady_function(name)));
        assert_eq!(listed, [""; 0]);
    }
}
