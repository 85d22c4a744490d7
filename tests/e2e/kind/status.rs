//! Each fault that a user can cause names its fix.

use serde_json::{Value, json};

use crate::rig::Site;
use crate::rig::manifests::{list, login, sink};

fn edited(name: &str, edit: impl FnOnce(&mut Value)) -> Value {
    let mut sink = sink(name, "Standalone");
    sink["spec"]["spill"] = json!({"type": "Ephemeral"});
    edit(&mut sink["spec"]);
    sink
}

fn logging_in_with(secret: &str) -> Value {
    edited(secret, |spec| spec["clickhouse"]["credentialsSecretRef"]["name"] = secret.into())
}

#[test]
#[ignore = "run by tools/e2e"]
fn a_wrong_password_a_missing_secret_table_or_grant_and_an_unbound_claim_name_their_fixes() {
    Site::with_operator("status", "", |site| {
        let in_class =
            |class| edited("class", |spec| spec["spill"] = json!({"storageClassName": class}));
        site.apply(list([
            login("password", "writer", "not-the-password"),
            login("grant", "reader", "secret"),
            logging_in_with("password"),
            logging_in_with("grant"),
            logging_in_with("absent"),
            edited("table", |spec| spec["tables"][0]["name"] = "later".into()),
            in_class("misspelt"),
        ]));
        for (sink, reason, fix) in [
            ("password", "AuthenticationFailed", "password"),
            ("grant", "GrantMissing", "GRANT INSERT"),
            ("absent", "SecretMissing", "absent"),
            ("table", "TableMissing", "later"),
            ("class", "ClaimUnbound", "spill.storageClassName"),
        ] {
            let message = site.await_condition(sink, "Ready", &format!("False/{reason}"));
            assert!(message.contains(fix), "{message}");
            site.await_event(reason);
        }
        let shown = site.kubectl("get chsink,events -o yaml");
        assert!(!shown.contains("not-the-password"), "a secret was shown");

        site.create_table("later");
        site.apply(in_class("standard"));
        site.await_condition("table", "Ready", "True/Accepting");
        site.await_condition("class", "Ready", "True/Accepting");
    });
}
