#[inline(never)]
fn price(prices: &[usize], sku: usize) -> usize {
    prices[sku]
}

fn main() {
    let count = std::env::args().count();
    if count > 1 {
        let result = std::thread::spawn(move || price(&[1], count)).join();
        if count > 2 {
            result.unwrap();
        }
        return;
    }
    println!("{}", price(&[1], count + 3));
}

#[test]
#[should_panic]
fn refuses_an_unknown_sku() {
    price(&[1], 4);
}

#[test]
fn fails() {
    assert_eq!(price(&[1], 0), 2);
}
