//! Tests two ways to compare 512 bytes, on the wall clock or on a named counter:
//!
//!     cargo run --release -p ct-timing --example verdicts [task-clock]

use std::error::Error;
use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

use ct_timing::{Config, CounterMeter, Meter, Rng, WallClock, fix_vs_random, run_attributed};

type Secret = [u8; 512];

fn early_exit(left: &Secret, right: &Secret) -> bool {
    left.iter().zip(right).all(|(l, r)| black_box(l == r))
}

fn full_scan(left: &Secret, right: &Secret) -> bool {
    left.iter().zip(right).fold(0, |unequal, (l, r)| black_box(unequal | (l ^ r))) == 0
}

fn draw(rng: &mut Rng) -> Secret {
    let mut secret = [0; 512];
    rng.fill(&mut secret);
    secret
}

fn test_both(meter: &mut impl Meter) -> Result<(), Box<dyn Error>> {
    let names = ["early exit", "full scan"];
    for (name, equal) in names.into_iter().zip([early_exit, full_scan]) {
        // The guess is the generator's first draw, and so is the pinned secret.
        let mut rng = Rng::new(1);
        let guess = draw(&mut rng.clone());
        let mut hypothesis =
            fix_vs_random(|secret| equal(secret, &guess), || draw(&mut rng), |s| *s, |s| s);

        let start = Instant::now();
        let (report, controls) = run_attributed(meter, &Config::default(), &mut hypothesis)?;
        println!("{name}, in {:.2?}\n{report}", start.elapsed());
        if let Some(controls) = controls {
            println!("  controls    {}", controls.verdict);
        }
    }
    Ok(())
}

fn test_on(counter: Option<String>) -> Result<(), Box<dyn Error>> {
    match counter {
        Some(name) => test_both(&mut CounterMeter::open(name.parse()?)?),
        None => test_both(&mut WallClock),
    }
}

fn main() -> ExitCode {
    if let Err(error) = test_on(std::env::args().nth(1)) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
