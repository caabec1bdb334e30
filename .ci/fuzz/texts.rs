#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| infod::bench::fuzz_text(input));
