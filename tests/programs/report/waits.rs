// Blocks a thread on each of the standard library's locks, then aborts.
use std::sync::{Condvar, Mutex, RwLock};
use std::thread::{sleep, spawn};
use std::time::Duration;

static ORDERS: Mutex<()> = Mutex::new(());
static IDLE: Mutex<()> = Mutex::new(());
static PRICES: RwLock<()> = RwLock::new(());
static HAS_WORK: Condvar = Condvar::new();

fn main() {
    let _held = (ORDERS.lock(), PRICES.write());
    spawn(|| drop(ORDERS.lock()));
    spawn(|| drop(PRICES.read()));
    spawn(|| drop(HAS_WORK.wait(IDLE.lock().unwrap())));
    sleep(Duration::from_millis(400));
    std::process::abort();
}
