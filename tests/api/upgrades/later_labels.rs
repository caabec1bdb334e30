//! What format 4 had queued is reviewed like anything else.

use super::Kept;
use crate::harness::*;

#[test]
fn a_terms_new_label_holds_back_what_was_queued_before_the_upgrade() {
    let kept = Kept::open("format-4");
    let officer = kept.gateway.officer();
    officer.know("labels", ":near <urn:infod:compartment> 'NOBODY HAS IT' .").ok();
    let queued = |consumer: &str| officer.drain(consumer).len();
    assert_eq!((queued("units"), queued("all")), (0, 2));

    let claims = json!({"sub": "chief", "roles": ["admin"], "compartments": ["NOBODY HAS IT"]});
    kept.gateway.bearing(claims, SECRET).delete("/v1/admin/knowledge/labels").is(204);
    assert_eq!((queued("units"), queued("all")), (1, 1));
}
