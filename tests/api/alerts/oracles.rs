//! Seeded tests that hold alerts to simple models: live with crashes on the way, from `since`, and in a query.

use std::collections::BTreeMap;

use sqlx::{Connection, SqliteConnection};

use super::*;

const SEEDS: u64 = 3;
const ZONES: [&str; 3] = ["a", "b", "c"];
const END: i64 = 100_000;

#[derive(Clone, Copy)]
struct Reading {
    zone: &'static str,
    minute: i64,
    temp: i64,
}

/// Readings in the order of their times, which are multiples of ten minutes. The last ones end all that is open.
fn readings(random: &mut fastrand::Rng) -> Vec<Reading> {
    let (mut minute, mut temps) = (0, [25; 3]);
    let mut all: Vec<_> = (0..150)
        .map(|_| {
            let index = random.usize(..ZONES.len());
            minute += 10 * [0, 1, 1, 2, 12][random.usize(..5)];
            temps[index] = (temps[index] + random.i64(-3..=3)).clamp(20, 30);
            Reading { zone: ZONES[index], minute, temp: temps[index] }
        })
        .collect();
    all.extend(ZONES.map(|zone| Reading { zone, minute: END, temp: 0 }));
    all
}

/// Publishes the readings to a subscription, and checks that each way to run it gives `expected`, zone by zone.
fn check(
    random: &mut fastrand::Rng,
    readings: &[Reading],
    settings: Value,
    pointers: &[&str],
    mut expected: Vec<String>,
) {
    let by_zone = |mut lines: Vec<String>| {
        lines.sort_by_key(|line| line.bytes().next());
        lines
    };
    expected = by_zone(expected);
    assert!(expected.len() > 5, "{settings} gives too little to compare");
    let mut gateway = Gateway::start();
    with_readings(&gateway).subscribe("live", settings.clone()).ok();
    for (index, batch) in readings.chunks(random.usize(10..20)).enumerate() {
        gateway.user("user").report("s", batch.iter().map(|it| reading(it.zone, it.minute, it.temp)).collect());
        if index % 5 == 3 {
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..80)));
            gateway.crash_and_restart();
        }
    }
    let user = gateway.user("user");
    assert_eq!(by_zone(lines(&settled(&gateway, &user, "live"), pointers)), expected, "{settings}");

    let mut past = settings.clone();
    past["since"] = at(0).into();
    user.subscribe("replayed", past.clone()).ok();
    eventually("the replay ends", || (user.get("/v1/subscriptions/replayed").ok()["replaying"] == false).then_some(()));
    assert_eq!(by_zone(lines(&settled(&gateway, &user, "replayed"), pointers)), expected, "{past}");

    (past["until"], past["limit"]) = (at(END).into(), 40.into());
    let mut found = Vec::new();
    loop {
        let page = user.post("/v1/query", past.clone()).ok();
        found.extend(page["items"].as_array().unwrap().clone());
        past["cursor"] = page["next"].clone();
        if page["next"].is_null() {
            break;
        }
    }
    assert_eq!(by_zone(lines(&found, pointers)), expected, "{past}");
}

#[test]
fn windows_give_what_sqlite_groups() {
    for seed in 0..SEEDS {
        let random = &mut fastrand::Rng::with_seed(seed);
        let readings = readings(random);
        let (size, every) = [(120, 120), (180, 60), (300, 120)][seed as usize % 3];
        let rows: Vec<_> = readings
            .iter()
            .zip(0..)
            .map(|(it, n)| format!("('{}', {}, {}, {n})", it.zone, it.minute, it.temp))
            .collect();
        let sql = format!(
            "WITH RECURSIVE r (zone, minute, temp, n) AS (VALUES {}),
                w (start) AS (SELECT -({START} / 60 % {every}) - 3 * {every} UNION ALL SELECT start + {every} FROM w WHERE start < 20000)
            SELECT zone, start + {size},
                json_array(COUNT(*), SUM(temp), MIN(temp), MAX(temp), MIN(n * 100 + temp) % 100, MAX(n * 100 + temp) % 100)
            FROM r JOIN w ON minute >= start AND minute < start + {size} WHERE temp > 21
            GROUP BY zone, start HAVING AVG(temp) > 23 ORDER BY start",
            rows.join(", ")
        );
        let grouped: Vec<(String, i64, String)> = runtime().block_on(async {
            let mut connection = SqliteConnection::connect("sqlite::memory:").await.unwrap();
            sqlx::query_as(sqlx::AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap()
        });
        let line = |(zone, end, values)| format!("{zone} {} {values}", at(end));
        let body = ["COUNT(*)", "SUM(temp)", "MIN(temp)", "MAX(temp)", "FIRST(temp)", "LAST(temp)"];
        let settings = json!({"filter": "temp > 21 OR temp = 0", "by": ["zone"], "window": format!("PT{size}M"),
            "every": format!("PT{every}M"), "having": "AVG(temp) > 23", "body": body});
        check(random, &readings, settings, &["/subject", "/time", "/data"], grouped.into_iter().map(line).collect());
    }
}

#[test]
fn spells_are_what_a_naive_replay_finds() {
    for seed in 0..SEEDS {
        let random = &mut fastrand::Rng::with_seed(seed);
        let readings = readings(random);
        let (hold, clear) = (10 * random.i64(2..9), 26 - seed as i64);
        let mut expected = Vec::new();
        let mut zones = BTreeMap::<_, (Option<i64>, bool, i64)>::new();
        for Reading { zone, minute, temp } in readings.iter().copied() {
            let (since, is_raised, last) = zones.entry(zone).or_default();
            let due = since.filter(|_| !*is_raised).map(|since| since + hold);
            if let Some(due) = due.filter(|due| *due < minute || (*due == minute && temp > 25)) {
                expected.push(format!("{zone} added {} {}", at(due), if due == minute { temp } else { *last }));
                *is_raised = true;
            }
            if temp > 25 {
                (*since, *last) = (since.or(Some(minute)), temp);
            } else if !*is_raised || temp < clear {
                expected.extend(is_raised.then(|| format!("{zone} removed {} {last}", at(minute))));
                (*since, *is_raised) = (None, false);
            }
        }
        let settings = json!({"filter": "temp > 25", "clear": format!("temp < {clear}"), "by": ["zone"], "for": format!("PT{hold}M")});
        check(random, &readings, settings, &["/subject", "/change", "/time", "/data/temp"], expected);
    }
}

#[test]
fn a_throttle_is_what_a_naive_replay_finds() {
    for seed in 0..SEEDS {
        let random = &mut fastrand::Rng::with_seed(seed);
        let readings = readings(random);
        let quiet = 10 * random.i64(5..30);
        let mut expected = Vec::new();
        let mut zones = BTreeMap::<_, (i64, u64)>::new();
        for Reading { zone, minute, temp } in readings.iter().copied().filter(|it| it.temp > 22) {
            let (until, suppressed) = zones.entry(zone).or_default();
            if minute < *until {
                *suppressed += 1;
            } else {
                let count = if *suppressed == 0 { "-".to_owned() } else { suppressed.to_string() };
                expected.push(format!("{zone} {} {temp} {count}", at(minute)));
                (*until, *suppressed) = (minute + quiet, 0);
            }
        }
        let settings = json!({"filter": "temp > 22", "by": ["zone"], "throttle": format!("PT{quiet}M")});
        check(random, &readings, settings, &["/subject", "/time", "/data/temp", "/suppressed"], expected);
    }
}
