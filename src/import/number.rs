//! Numbers as people type them.

/// Takes a decimal point or comma, and a trailing `m` or `°`.
pub fn number(text: &str) -> Option<f64> {
    let text = text.trim().trim_end_matches(['m', 'M', '°']).trim_end();
    text.replacen(',', ".", 1)
        .replacen('−', "-", 1)
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
}

/// Decimal degrees, or degrees, minutes and seconds, with a sign or a hemisphere's letter.
pub fn degrees(text: &str, [positive, negative]: [char; 2]) -> Option<f64> {
    let text = text.trim().to_ascii_uppercase();
    let bare = text.trim_matches([positive, negative]);
    let parts = bare
        .split(['°', 'º', '\'', '′', '’', '"', '″', '”'])
        .filter(|part| !part.trim().is_empty());
    let parts: Vec<f64> = parts.map(number).collect::<Option<_>>()?;
    let (whole, fractions) = parts.split_first()?;
    let has_letter = bare.len() < text.len();
    if fractions.len() > 2
        || fractions.iter().any(|part| !(0.0..60.0).contains(part))
        || (has_letter && *whole < 0.0)
    {
        return None;
    }
    let size = whole.abs()
        + fractions.iter().zip([60.0, 3600.0]).map(|(part, per)| part / per).sum::<f64>();
    Some(if whole.is_sign_negative() || text.contains(negative) { -size } else { size })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_latitude_agree() {
        for text in ["-23.51", " −23,51° ", "23.51 s", "S23°30'36\"", "-23° 30.6′"] {
            assert!((degrees(text, ['N', 'S']).unwrap() + 23.51).abs() < 1e-9, "{text}");
        }
        for text in ["", "NaN", "23.5 E", "-23.5 S", "23°61'", "1,234.5", "23.583.100"] {
            assert_eq!(degrees(text, ['N', 'S']), None, "{text}");
        }
    }
}
