//! What Linux says of a process. A figure that cannot be read is NaN or `None`.

use std::fs;

/// The unit of the CPU times in `/proc/PID/stat`.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn resident_mebibytes(process: u32) -> f64 {
    proc_field(process, "status", "VmRSS:") / 1024.0
}

/// The number on the line of `/proc/PID/FILE` that starts with `name`.
pub fn proc_field(process: u32, file: &str, name: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap_or(f64::NAN)
}

pub fn cpu_seconds(process: u32) -> Option<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    // The user time and the system time are the 12th and 13th fields after the program's name, which may hold spaces.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    times.map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)).sum()
}
