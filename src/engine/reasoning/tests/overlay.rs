//! The memory and the limits of an overlay. [`random`](super::random) tests what follows from one.

use super::*;
use crate::engine::testing::document;
use crate::model::{ErrorKind, Limits};

fn fleet(trucks: usize) -> String {
    let trucks: String = (0..trucks).map(|n| format!(":u{n} a :Truck ; :kg {n} . ")).collect();
    format!(":Truck rdfs:subClassOf :Vehicle . {trucks}")
}

#[test]
fn an_overlay_holds_only_what_it_adds() {
    let own = [document(1, ":Van rdfs:subClassOf :Truck . :v a :Van .").unwrap()];
    let [beside_few, beside_many] = [1, 2000].map(|trucks| {
        let shared = knowledge(&[&fleet(trucks)]);
        let (overlay, _) = shared.with_documents(&own, 1 << 20, &Limits::DEFAULT).unwrap();
        assert!(holds(overlay.view(), ":v a :Vehicle . :u0 a :Vehicle ."));
        assert!(!holds(shared.view(), ":v a :Vehicle ."));
        overlay.bytes()
    });
    assert_eq!(beside_few, beside_many);
}

#[test]
fn an_overlay_that_entails_too_much_is_refused() {
    let list = |name: &str| (0..300).map(|n| format!(":{name}{n}")).collect::<Vec<_>>().join(", ");
    let shared = knowledge(&[&fleet(2000)]);
    let limits = Limits { event_triples: 10_000, ..Limits::DEFAULT };
    for (own, flag) in [
        ("CONSTRUCT { ?a :near ?b } WHERE { ?a a :Truck . ?b a :Truck }".to_owned(), "--max-event-triples"),
        (":Truck rdfs:subClassOf :A, :B, :C .".to_owned(), "--max-window-bytes"),
        (format!(":R owl:onProperty {} ; owl:hasValue {} .", list("p"), list("v")), "--max-window-bytes"),
    ] {
        let error = shared.with_documents(&[document(1, &own).unwrap()], 1 << 20, &limits).err().unwrap();
        assert!(error.kind == ErrorKind::OverLimit && error.detail.contains(flag), "{own}: {error}");
    }
}
