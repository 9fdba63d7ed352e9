//! The `serde` feature.

mod common;

use common::*;
use ct_timing::{Config, Counter, Report};
use serde_json::{from_str, from_value, json, to_value};

#[test]
fn a_report_survives_json() {
    let report = run_script(&seeded(u64::MAX), gaussian(1, Leak::Shift(1.0)));
    let value = to_value(&report).unwrap();
    assert_eq!(value["verdict"], "reject");
    assert_eq!(from_str::<Report>(&value.to_string()).unwrap(), report);
}

#[test]
fn missing_settings_take_defaults_and_misspelt_ones_are_refused() {
    let config: Config = from_value(json!({ "budget": 5 })).unwrap();
    assert_eq!(config, Config { budget: 5, ..Config::default() });
    assert!(from_value::<Config>(json!({ "bugdet": 5 })).is_err());
}

#[test]
fn counters_go_by_their_names() {
    for counter in Counter::ALL {
        assert_eq!(to_value(counter).unwrap(), counter.name());
    }
}
