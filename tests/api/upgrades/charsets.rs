use super::Kept;
use crate::harness::*;

#[test]
fn what_was_stored_in_windows_1252_keeps_its_meaning() {
    let kept = Kept::open("format-4");
    let officer = kept.gateway.officer();
    assert!(officer.holds(":town :name 'Tromsø'"));
    let sent = officer.drain("western");
    assert!(sent[0]["data"].as_str().unwrap().contains("Bodø"), "{}", sent[0]);
    assert_eq!([&sent[2]["data"]["town"], &sent[3]["data"]["town"]], ["Malmö", "Köln"]);
    let asked = json!({"sparql": "ASK { ?ferry ?to 'Bodø' }", "since": "2000-01-01T00:00:00Z"});
    assert_eq!(officer.post("/v1/query", asked).items().len(), 1);
}
