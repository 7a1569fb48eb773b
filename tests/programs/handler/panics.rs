fn main() {
    panic!("only {} of the arguments came", std::env::args().count());
}
