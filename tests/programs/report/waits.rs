// Blocks a thread on each of the standard library's locks, then aborts.
use std::fs::{read_dir, read_to_string};
use std::sync::{Condvar, Mutex, RwLock};
use std::thread::{sleep, spawn};
use std::time::Duration;

static ORDERS: Mutex<()> = Mutex::new(());
static IDLE: Mutex<()> = Mutex::new(());
static PRICES: RwLock<()> = RwLock::new(());
static HAS_WORK: Condvar = Condvar::new();

fn count_awake() -> usize {
    let tasks = read_dir("/proc/self/task").unwrap();
    let states = tasks.map(|task| read_to_string(task.unwrap().path().join("stat")).unwrap());
    states.filter(|state| !state.contains(") S ")).count()
}

// As in ../settle.h.
fn settle() {
    let mut calm = 0;
    while calm < 5 {
        calm = if count_awake() <= 1 { calm + 1 } else { 0 };
        sleep(Duration::from_millis(4));
    }
}

fn main() {
    let _held = (ORDERS.lock(), PRICES.write());
    spawn(|| drop(ORDERS.lock()));
    spawn(|| drop(PRICES.read()));
    spawn(|| drop(HAS_WORK.wait(IDLE.lock().unwrap())));
    settle();
    std::process::abort();
}
