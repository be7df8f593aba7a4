//! Gives freed memory back to the system. glibc keeps it, so a burst would otherwise show for ever.

use std::time::Duration;

use crate::control::Control;

/// Trimming locks the heap for some milliseconds, so it waits for a lull.
const LULL: Duration = Duration::from_secs(1);
/// After this many busy periods in a row, it is done anyway.
const MAX_BUSY_PERIODS: u32 = 300;

pub async fn trim_after_bursts(control: &Control) {
    let (mut batches, mut streams) = (control.batches(), control.registry.changes());
    batches.mark_changed();
    loop {
        tokio::select! {
            _ = batches.changed() => {}
            _ = streams.changed() => {}
        }
        for _ in 0..MAX_BUSY_PERIODS {
            batches.mark_unchanged();
            streams.mark_unchanged();
            tokio::time::sleep(LULL).await;
            if !batches.has_changed().unwrap_or(false) && !streams.has_changed().unwrap_or(false) {
                break;
            }
        }
        _ = tokio::task::spawn_blocking(trim).await;
    }
}

fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "there is no safe wrapper")]
    // SAFETY: it takes no pointer, and glibc allows it from any thread at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}
