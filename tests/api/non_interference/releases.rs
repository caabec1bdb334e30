//! Two gateways whose secret records differ only in what no release selects.

use super::*;

/// Publishes the same selected fields whatever the `secrets`, with other fields and parameters that follow from those.
fn publish(owner: &Client, script: &mut Rng, secrets: &mut Rng) {
    let unit = script.u8(..4);
    let record = |script: &mut Rng, secrets: &mut Rng| {
        let lat = f64::from(script.u8(..3)) + secrets.f64() * 0.4;
        json!({"unit": unit, "callsign": pick(script, &WORDS), "lat": lat, "task": pick(secrets, &WORDS)})
    };
    let parameters =
        format!("topic={}&priority={}&area=POINT({} 60)", pick(secrets, &WORDS), secrets.u8(..10), secrets.u8(..90));
    match script.u8(..6) {
        0 => _ = owner.delete(&format!("/v1/data-sources/tracks/records/{unit}")),
        1 => _ = owner.report(&format!("sightings?{parameters}"), record(script, secrets)),
        _ => {
            let mut record = record(script, secrets);
            for _ in 0..=secrets.u8(..3) {
                owner.report(&format!("tracks?{parameters}"), record.clone());
                record["task"] = pick(secrets, &WORDS).into();
            }
        }
    }
    if secrets.bool() {
        owner.report("sightings?classification=TOP SECRET", json!({"callsign": pick(secrets, &WORDS), "lat": 1}));
    }
}

fn observe(gateway: &Gateway, script: &mut Rng) -> String {
    let (low, auditor) = (gateway.user("low"), gateway.caller("auditor", &["auditor"]));
    comparable(&match script.u8(..6) {
        0 => low.post("/v1/query?limit=1000", json!({"since": pick(script, &[Value::Null, json!("PT1H")])})),
        1 => low.post(
            "/v1/query?limit=1000",
            json!({"since": "PT1H", "pattern": "MEASURES A.lat AS lat PATTERN (A) DEFINE A AS lat >= 0"}),
        ),
        2 => gateway.admin().get("/v1/data-sources"),
        3 => auditor.get("/v1/deliveries?owner=inbox&limit=1000"),
        _ => {
            let inbox = gateway.user("inbox");
            let reply = inbox.post("/v1/consumers/inbox/pull", json!({"max": 100}));
            inbox.post("/v1/consumers/inbox/ack", json!({"ids": each(&reply.items(), "id")})).ok();
            reply
        }
    })
}

#[test]
fn changing_only_what_is_not_selected_changes_nothing_that_a_low_reader_sees() {
    let mut copies = 0;
    for seed in seeds() {
        let mut worlds = [2 * seed, 2 * seed + 1].map(|seed| {
            let gateway = Gateway::start();
            let owner = gateway.holding("owner", json!({"roles": ["releaser"], "clearance": "TOP SECRET"}));
            owner.enter("data-sources/tracks", json!({"key": "unit", "label": secret()}));
            owner.enter("data-sources/sightings", json!({"label": secret()}));
            for (of, key) in ["tracks", "sightings"].into_iter().flat_map(|of| [(of, None), (of, Some("callsign"))]) {
                let release = json!({"of": of, "select": ["callsign", "round(lat, 0) AS lat"], "filter": "lat < 1.5"});
                owner.enter(
                    &format!("data-sources/{of}-{}", key.unwrap_or("all")),
                    json!({"release": release, "key": key}),
                );
            }
            gateway.user("inbox").subscribe("inbox", json!({})).ok();
            (gateway, owner, Rng::with_seed(seed))
        });
        let mut random = Rng::with_seed(seed);
        for step in 0..STEPS / 2 {
            let script = random.u64(..);
            let [one, other] = worlds.each_mut().map(|(gateway, owner, secrets)| {
                let script = &mut Rng::with_seed(script);
                publish(owner, script, secrets);
                observe(gateway, script)
            });
            assert_eq!(one, other, "seed {seed}, step {step}");
            copies += one.matches("infod.event").count();
        }
    }
    assert!(copies > 0);
}
