//! What the owner of a pattern is told of the records that it has to leave out.

use std::time::Instant;

use super::*;
use crate::engine::patterns::InputState;
use crate::model::RowPattern;

/// Of one record, which was accepted under the usual limits and is then taken under others.
fn griefs(limits: &Limits) -> Vec<StreamFault> {
    let mut registry = Registry::new("", None);
    let mut subscription = Subscription::default();
    let text = "MEASURES A.n AS n PATTERN (A B)".to_owned();
    subscription
        .change_extras(|extras| extras.pattern = Some(RowPattern { text, within: None, run: 0, trouble: None }));
    registry.add("pairs", subscription).unwrap();
    let RoutedEvent { event, follow_ups: mut sequel, .. } = registry.routed(&json!({"n": 1}));
    let snapshot = &registry.snapshot;
    let input = sequel.for_patterns.pop().unwrap();
    let position = Position(100);
    let mut follower =
        StreamProcessor::new(snapshot.stream_definition(input.processor).unwrap(), snapshot, limits).unwrap();
    let mut out = StreamOutput::default();
    let reading = StreamContext { snapshot, limits, public_url: "", deadline: Instant::now() };
    follower.process(&[StoredInput { position, input, event, fate: None }], &reading, &mut out);
    assert_eq!(out.fates[&position], InputState::Dropped);
    out.faults
}

#[test]
fn a_record_that_overruns_the_budget_is_told_of_though_no_other_follows() {
    let [grief] = &griefs(&Limits { subscription_budget: 0, ..Limits::DEFAULT })[..] else { panic!("not one grief") };
    assert!(grief.reason.contains("--subscription-budget") && grief.consumer.is_some(), "{}", grief.reason);
}

#[test]
fn a_record_that_can_no_longer_be_reasoned_over_is_told_of() {
    let [grief] = &griefs(&Limits { event_triples: 0, ..Limits::DEFAULT })[..] else { panic!("not one grief") };
    assert!(grief.reason.contains("--max-event-triples"), "{}", grief.reason);
}
