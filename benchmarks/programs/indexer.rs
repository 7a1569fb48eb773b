//! Threads that index words. Given a number other than 0, one of them panics at that document.
use std::collections::{BTreeMap, HashMap};
use std::sync::{mpsc, Arc, Mutex};
use std::thread;

trait Stage: Send + Sync {
    fn apply(&self, text: &str) -> Vec<String>;
}

struct Words;

impl Stage for Words {
    fn apply(&self, text: &str) -> Vec<String> {
        let mut words: Vec<_> = text.split(' ').map(str::to_uppercase).collect();
        words.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        words
    }
}

#[derive(Default)]
struct Index {
    counts: BTreeMap<String, usize>,
    last_seen: HashMap<String, usize>,
}

impl Index {
    fn add(&mut self, number: usize, words: Vec<String>, fatal: usize) {
        let key = &words[if number == fatal { words.len() } else { 0 }];
        self.last_seen.insert(key.clone(), number);
        for word in words {
            *self.counts.entry(word).or_default() += 1;
        }
    }
}

fn main() {
    let fatal: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let (sender, receiver) = mpsc::sync_channel::<(usize, String)>(64);
    let receiver = Arc::new(Mutex::new(receiver));
    let index = Arc::new(Mutex::new(Index::default()));
    let stage: Arc<dyn Stage> = Arc::new(Words);
    for _ in 0..6 {
        let (receiver, index, stage) = (receiver.clone(), index.clone(), stage.clone());
        thread::spawn(move || loop {
            let (number, text) = receiver.lock().unwrap().recv().unwrap();
            let words = stage.apply(&text);
            index.lock().unwrap().add(number, words, fatal);
        });
    }
    println!("busy");
    for number in 1usize.. {
        let words: Vec<_> = (1..40).map(|i| format!("w{:x}", number * i % 9973)).collect();
        sender.send((number, words.join(" "))).unwrap();
    }
}
