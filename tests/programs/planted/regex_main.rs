// Parses, prints and analyses patterns. The argument changes their order and their data.
// The rest is plant.h in Rust.
static mut PLANTED: (&str, u32) = ("", 0);

#[track_caller]
#[inline(never)]
fn strikes() -> bool {
    let place = std::panic::Location::caller();
    let (file, line) = unsafe { PLANTED };
    if file == "list" {
        eprintln!("reached {}:{}", place.file(), place.line());
    }
    place.line() == line && place.file() == file
}

#[track_caller]
fn flip(condition: bool) -> bool {
    condition != strikes()
}

#[track_caller]
fn wild(index: usize) -> usize {
    index + 1000 * strikes() as usize
}

trait Spoil: Sized {
    fn spoil(self) -> Self {
        self
    }
}

impl<T, E> Spoil for std::result::Result<T, E> {}

impl<T> Spoil for Option<T> {
    #[track_caller]
    fn spoil(self) -> Self {
        let keeps = !strikes();
        self.filter(|_| keeps)
    }
}

fn main() {
    let planted: &str = Box::leak(std::env::var("PLANT").unwrap().into_boxed_str());
    let (file, line) = planted.split_once(':').unwrap_or((planted, "0"));
    unsafe { PLANTED = (file, line.parse().unwrap()) };
    let seed: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let patterns = [
        r"^(?P<year>[0-9]{N})-(a|bc|def)+?$",
        r"(?x) ab{2,N} \# # note",
        r"[a-z&&[^aeiou]][\x41-\x{5a}--Q~~N-P]",
        r"(?i-u)get|postN|\bput\d\s[^\W_]",
        r"[[:alpha:]N-]*\.(?:txt|md)?",
        r"(?s:.)\u00e9[α-ω]N{1,}\z",
        r"(foo|far)(bar|baz){2}N[]x]",
        r"(?-u:[b-dx-z&&c-y][a-f--c][^\x00-N\x80-\xff])\101",
        r"a(?m)^N$|[^\x00-\x{ffff}]|",
    ];
    for i in 0..patterns.len() {
        let pattern = patterns[(i * (1 + seed) + 4 * seed) % patterns.len()];
        let pattern = pattern.replace('N', &(3 + seed).to_string());
        let parsed = ParserBuilder::new().octal(true).build().parse(&pattern);
        if let Ok(tree) = parsed {
            tree.to_string();
            hir::literal::Literals::prefixes(&tree).unambiguous_prefixes().longest_common_prefix();
            hir::literal::Literals::suffixes(&tree).longest_common_suffix();
        }
    }
    utf8::Utf8Sequences::new('a', char::from_u32(0x10400 + seed as u32).unwrap()).count();
}
