//! Mining on the closing prices of online auctions of three items.

use std::collections::BTreeMap;

use super::suite;
use crate::harness::*;

/// By the best two cuts, for items that are numbered from the cheapest.
fn most_told_apart(auctions: &[(f64, usize)]) -> usize {
    let mut prices: Vec<_> = auctions.iter().map(|(price, _)| *price).chain([f64::INFINITY]).collect();
    prices.sort_by(f64::total_cmp);
    prices.dedup();
    let below = |item: usize| {
        prices.iter().map(|cut| auctions.iter().filter(|it| it.1 == item && it.0 < *cut).count()).collect::<Vec<_>>()
    };
    let [low, middle, high] = [0, 1, 2].map(below);
    let last = prices.len() - 1;
    let cuts = (0..=last).flat_map(|first| (first..=last).map(move |second| (first, second)));
    cuts.map(|(first, second)| low[first] + middle[second] - middle[first] + high[last] - high[second]).max().unwrap()
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn mined_terms_tell_three_auctioned_items_apart_nearly_as_well_as_prices_can() {
    let items = ["Xbox game console", "Palm Pilot M515 PDA", "Cartier wristwatch"];
    let mut bids = csv::Reader::from_path(suite("prices/ebay/auction.csv")).unwrap();
    let bids = bids.deserialize::<BTreeMap<String, String>>().map(Result::unwrap);
    let auction = |bid: &BTreeMap<String, String>| {
        (bid["price"].parse::<f64>().unwrap(), items.iter().position(|item| *item == bid["item"]).unwrap())
    };
    let auctions: Vec<_> =
        bids.map(|bid| (bid["auctionid"].clone(), auction(&bid))).collect::<BTreeMap<_, _>>().into_values().collect();

    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    admin.vocabulary("auction", "data", record(json!({"price": "number"}))).ok();
    user.enter("data-sources/s", json!({"vocabulary": "auction"}));
    user.report("s", auctions.iter().map(|(price, _)| json!({"price": price})).collect());
    let terms = admin.post("/v1/admin/vocabularies/auction/terms/price/mine", json!({})).ok()["terms"].clone();
    let shapes: Vec<[f64; 4]> =
        terms.as_object().unwrap().values().map(|it| serde_json::from_value(it.clone()).unwrap()).collect();
    assert_eq!(shapes.len(), 3, "{terms}");

    // Neighbours cross halfway along the edge that they share.
    let term_of = |price: f64| shapes[..2].iter().filter(|[.., c, d]| price >= c.midpoint(*d)).count();
    let agreed = auctions.iter().filter(|(price, item)| term_of(*price) == *item).count();
    let most = most_told_apart(&auctions);
    println!("{terms}: {agreed} of {} auctions, where the best two cuts tell {most}", auctions.len());
    assert!(agreed * 100 >= most * 97);
}
