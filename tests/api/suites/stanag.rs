use super::suite;
use crate::harness::*;

fn example(number: usize) -> String {
    std::fs::read_to_string(suite(&format!("stanag4774/nato-4774-17-{number}.nato"))).unwrap()
}

fn under_the_nato_policy() -> Gateway {
    Gateway::with(&["--security-policy", suite("stanag4774/nato-4774-policy.xml").to_str().unwrap()])
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn the_example_labels_are_read_and_written_back_and_the_invalid_one_is_refused() {
    let gateway = under_the_nato_policy();
    let user = gateway.user("user");
    let information = regex::Regex::new("<Classification>.*</ConfidentialityInformation>").unwrap();
    let information = |xml: &str| information.find(&xml.replace(['\n', '\r'], "")).unwrap().as_str().to_owned();
    for number in [1, 2, 3, 4, 6] {
        let json = user.send("POST", "/v1/labels", XML, example(number)).ok();
        let written = user.with_header("accept", XML).post("/v1/labels", json).text;
        assert_eq!(information(&written), information(&example(number)));
        assert!(written.contains(r#"<PolicyIdentifier URI="urn:oid:1.3.26.1.3.1">NATO<"#));
    }
    user.send("POST", "/v1/labels", XML, example(5)).refused(422, "does not allow `EAPC` with CONFIDENTIAL");
    user.send("POST", "/v1/labels", XML, example(2).replace(">NATO</Policy", ">EU</Policy")).refused(422, "`EU`");
    for attribute in ["URI=", "URL="] {
        let label = example(1).replace("URL=", attribute);
        user.send("POST", "/v1/labels", XML, label.clone()).ok();
        user.send("POST", "/v1/labels", XML, label.replace("1.3.26.1.3.1", "1.2.3")).refused(422, "1.2.3");
    }
    user.post("/v1/labels", json!({"compartments": ["ATOMAL"]}))
        .refused(422, "does not allow `ATOMAL` with UNCLASSIFIED");
    user.post("/v1/labels", json!({"releasable_to": ["NRO"]})).refused(422, "has no `NRO`");
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn the_policy_and_not_the_label_says_what_type_a_category_is() {
    let gateway = under_the_nato_policy();
    let readers =
        [("swe", ["KFOR", "SWE"], "ATOMAL"), ("fin", ["KFOR", "FIN"], "ATOMAL"), ("nato", ["KFOR", "NATO"], "CRYPTO")]
            .map(|(name, affiliations, compartment)| {
                let reader = gateway.holding(
                    name,
                    json!({"clearance": "SECRET", "affiliations": affiliations, "compartments": [compartment]}),
                );
                reader.subscribe(name, json!({})).ok();
                (name, reader)
            });
    let atomal = r#"<Category TagName="Additional Sensitivity" Type="INFORMATIVE"><GenericValue>ATOMAL</GenericValue></Category></ConfidentialityInformation>"#;
    let sender = gateway.user("sender");
    sender.source("s");
    for label in
        [example(6).replace("PERMISSIVE", "INFORMATIVE"), example(6).replace("</ConfidentialityInformation>", atomal)]
    {
        sender.publish("s", XML, format!("<report>{label}</report>")).is(202);
    }
    assert_eq!(readers.map(|(name, reader)| reader.drain(name).len()), [2, 0, 1]);
}
