fn main() {
    let how = std::env::args().nth(1).unwrap();
    match how.as_str() {
        "literal" => panic!("a fixed message"),
        "unwrap" => drop(how.parse::<u32>().unwrap()),
        _ => println!("{}", [1, 2, 3][how.len()]),
    }
}
