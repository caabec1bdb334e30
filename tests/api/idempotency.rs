use std::thread;

use crate::harness::*;

#[test]
fn a_repeated_key_gets_the_first_answer_even_at_once_and_on_another_gateway() {
    let one = Gateway::start();
    let other = one.twin();
    let user = one.user("user");
    user.source("s");
    user.subscribe("c", json!({})).ok();
    let callers = [&one, &other, &one, &other, &one, &one]
        .map(|gateway| gateway.user("user").with_header("Idempotency-Key", "k"));
    let batch = json!([{"n": 1}, {"n": 2}]);
    let answers = thread::scope(|scope| {
        callers
            .each_ref()
            .map(|caller| scope.spawn(|| caller.report("s?priority=1&lifetime=P1D", batch.clone())))
            .map(|it| it.join().unwrap())
    });
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_eq!(user.got("c", "/eventid"), answers[0]["ids"]);

    // It holds even where the request would now be refused.
    one.admin().vocabulary("v", "data", record(json!({"n": "string"}))).ok();
    user.enter("data-sources/s", json!({"vocabulary": "v"}));
    assert_eq!(
        user.with_header("Idempotency-Key", "\"k\"").report("s?lifetime=P1D&priority=1", batch.clone()),
        answers[0]
    );
    callers[0].publish("s?priority=1&lifetime=P1D", JSON, "{}").refused(422, "another body");
    callers[0].publish("s?classification=SECRET", JSON, batch.to_string()).refused(422, "other parameters");
}

#[test]
fn a_key_is_one_sources_and_is_spent_only_by_a_request_that_is_accepted() {
    let gateway = Gateway::with(&["--idempotency-retention", "PT2S"]);
    let user = gateway.user("user").with_header("Idempotency-Key", "k");
    ["a", "b"].iter().for_each(|id| user.source(id));
    user.publish("a", JSON, "{").refused(400, "");
    let first = user.report("a", json!({}));
    assert_ne!(user.report("b", json!({})), first);
    eventually("its end", || (user.report("a", json!({})) != first).then_some(()));
    gateway.user("user").with_header("Idempotency-Key", &"k".repeat(256)).publish("a", JSON, "{}").refused(422, "255");
}
