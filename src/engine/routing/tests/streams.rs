//! The faults that are reported when a pattern has to leave a record out.

use std::time::Instant;

use super::*;
use crate::engine::patterns::InputState;
use crate::model::RowPattern;

/// The faults from one record, which is routed under the default limits and then processed under `limits`.
fn faults(limits: &Limits) -> Vec<StreamFault> {
    let mut registry = Registry::new("", None);
    let mut subscription = Subscription::default();
    let text = "MEASURES A.n AS n PATTERN (A B)".to_owned();
    subscription
        .change_extras(|extras| extras.pattern = Some(RowPattern { text, within: None, run: 0, trouble: None }));
    registry.add("pairs", subscription).unwrap();
    let RoutedEvent { event, mut follow_ups, .. } = registry.routed(&json!({"n": 1}));
    let snapshot = &registry.snapshot;
    let input = follow_ups.subscription_inputs.pop().unwrap();
    let position = Position(100);
    let mut processor =
        StreamProcessor::new(snapshot.stream_definition(input.processor).unwrap(), snapshot, limits).unwrap();
    let mut output = StreamOutput::default();
    let context = StreamContext { snapshot, limits, public_url: "", deadline: Instant::now() };
    processor.process(&[StoredInput { position, input, event, state: None }], &context, &mut output);
    assert_eq!(output.input_states[&position], InputState::Dropped);
    output.faults
}

#[test]
fn a_record_that_overruns_the_budget_is_reported_though_no_other_follows() {
    let [fault] = &faults(&Limits { subscription_budget: 0, ..Limits::DEFAULT })[..] else { panic!("not one fault") };
    assert!(fault.reason.contains("--subscription-budget") && fault.consumer.is_some(), "{}", fault.reason);
}

#[test]
fn a_record_that_can_no_longer_be_reasoned_over_is_reported() {
    let [fault] = &faults(&Limits { event_triples: 0, ..Limits::DEFAULT })[..] else { panic!("not one fault") };
    assert!(fault.reason.contains("--max-event-triples"), "{}", fault.reason);
}
