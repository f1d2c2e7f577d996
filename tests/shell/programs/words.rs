// Spends its time in many inlined parts of the standard library.
use std::collections::{BTreeMap, BinaryHeap, HashMap};

fn main() {
    let mut total = 0;
    for round in 0..12u64 {
        let words: Vec<String> = (0..20_000u64)
            .map(|n| format!("{:x}-{}", n.wrapping_mul(0x9e37_79b9) % 5003, round))
            .collect();
        let mut counts: HashMap<&str, usize> = HashMap::new();
        words.iter().flat_map(|word| word.split('-')).for_each(|part| *counts.entry(part).or_default() += 1);
        let ordered: BTreeMap<String, usize> = counts.iter().map(|(word, n)| (word.to_uppercase(), *n)).collect();
        let heap: BinaryHeap<(usize, &String)> = ordered.iter().map(|(word, n)| (*n, word)).collect();
        let mut sorted = words.clone();
        sorted.sort_by(|a, b| a.len().cmp(&b.len()).then_with(|| b.cmp(a)));
        sorted.dedup();
        total += sorted.len() + heap.into_sorted_vec().iter().filter(|(n, _)| n % 2 == 0).count();
    }
    println!("{}", total);
}
