use fastrand::Rng;
use serde_json::{Value, json};

use super::decision::{Ceiling, decide};
use super::*;
use crate::model::{Choices, Claims, Label, Marking};

fn label(stated: Value) -> crate::model::Result<Label> {
    Policy::default().parse_label(&serde_json::from_value(stated).unwrap())
}

fn words(random: &mut Rng, chance: f32) -> Vec<String> {
    ["A", "B", "C"].into_iter().filter(|_| random.f32() < chance).map(str::to_owned).collect()
}

fn random_label(random: &mut Rng, policy: &Policy) -> Label {
    let marking = Marking {
        classification: policy.levels().get(random.usize(..8)).cloned(),
        releasable_to: Choices::one_of(words(random, 0.4)),
        compartments: words(random, 0.2),
        roles: Choices::one_of(words(random, 0.2)),
        ..Marking::default()
    };
    marking.into()
}

fn random_claims(random: &mut Rng, policy: &Policy) -> Claims {
    let clearance = policy.levels().get(random.usize(2..6)).cloned();
    Claims { clearance, affiliations: words(random, 0.7), compartments: words(random, 0.7), roles: words(random, 0.7) }
}

#[test]
fn to_pass_a_join_is_to_pass_each_label_and_a_ceiling_is_a_cap() {
    let policy = Policy::default();
    let mut passed = 0;
    for mut random in crate::engine::testing::seeds(5000).map(Rng::with_seed) {
        let labels = [(); 3].map(|()| random_label(&mut random, &policy));
        let [claims, other] = [(); 2].map(|()| random_claims(&mut random, &policy));
        let passes = |label: &Label| decide(label, &claims, &[], &policy).is_ok();
        let joined = labels.iter().fold(Label::default(), |so_far, label| policy.join(&so_far, label));
        assert_eq!(passes(&joined), labels.iter().all(passes), "{labels:?} {claims:?}");
        assert!(labels.iter().all(|label| policy.covers(&joined, label)));
        assert!(!(policy.covers(&labels[0], &labels[1]) && passes(&labels[0])) || passes(&labels[1]));
        assert_eq!(policy.parse_label(&serde_json::from_str(joined.json()).unwrap()).unwrap(), joined);

        let ceiling = Ceiling::of_claims(&other, &policy);
        let capped = decide(&labels[0], &ceiling.cap(&claims, &policy), &[], &policy);
        assert_eq!(decide(&labels[0], &claims, &[ceiling], &policy), capped);
        passed += usize::from(passes(&joined));
    }
    assert!(passed > 0);
}

#[test]
fn a_label_that_is_not_understood_is_refused() {
    for (stated, words) in [
        (json!({"classification": "SECRT"}), "`SECRT` is not a level"),
        (json!({"classification": ""}), "not a level"),
        (json!({"releasable_to": ["NOR,SWE"]}), "no comma"),
        (json!({"releasable_to": [["NOR"], []]}), "nobody could pass"),
        (json!({"compartments": [""]}), "not a name"),
        (json!({"categories": [{"tag": "Only", "values": ["NOR"]}]}), "no type"),
    ] {
        assert!(label(stated).unwrap_err().detail.contains(words), "{words}");
    }
    assert_eq!(label(json!({"classification": "top secret"})).unwrap().json(), r#"{"classification":"TOP SECRET"}"#);
}

#[test]
fn a_level_that_is_no_longer_configured_stops_everyone_and_clears_nobody() {
    let policy = Policy::with_levels(&["OPEN".to_owned(), "CLOSED".to_owned()]).unwrap();
    let holding = |level: &str| Claims { clearance: Some(level.to_owned()), ..Claims::default() };
    let old = label(json!({"classification": "RESTRICTED"})).unwrap();
    assert!(["CLOSED", "RESTRICTED"].iter().all(|level| decide(&old, &holding(level), &[], &policy).is_err()));
    assert!(decide(&policy.highest(), &holding("TOP SECRET"), &[], &policy).is_err());
}
