fn descend(depth: u64) -> u64 {
    let local = [depth; 64];
    if depth == u64::MAX {
        return 0;
    }
    descend(depth + 1) + local[depth as usize % 64]
}

fn main() {
    std::thread::spawn(|| descend(0)).join().unwrap();
}
