//! Tells a whole JPEG from one that was cut short.

const END_OF_IMAGE: u8 = 0xD9;

/// Follows the markers to the end of the main image. Searching for the end marker would find the
/// thumbnail's, and looking at the last bytes would refuse cameras that append data.
pub fn is_whole(bytes: &[u8]) -> bool {
    let mut rest = bytes;
    while let Some(at) = rest.iter().position(|&byte| byte == 0xFF) {
        let skipped = match rest[at + 1..] {
            [END_OF_IMAGE, ..] => return true,
            // Fill, a stuffed zero, or a marker with no segment.
            [0xFF | 0x00 | 0x01 | 0xD0..=0xD8, ..] => 1,
            [_, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => return false,
        };
        rest = rest.get(at + skipped..).unwrap_or_default();
    }
    false
}

#[cfg(test)]
mod tests {
    use image::RgbImage;

    use super::*;
    use crate::photo::Photo;

    #[test]
    fn every_cut_is_found_even_after_a_thumbnail() {
        let picture = RgbImage::from_fn(40, 40, |x, y| [(x * y) as u8, 255, (x * 91) as u8].into());
        let mut bytes = Photo::encode(&picture).unwrap().bytes().to_vec();
        bytes.splice(2..2, [0xFF, 0xE1, 0, 6, 0xFF, 0xD8, 0xFF, END_OF_IMAGE]);
        assert!((0..bytes.len()).all(|kept| !is_whole(&bytes[..kept])));
        assert!(is_whole(&bytes));
        bytes.extend(b"a maker's trailer");
        assert!(is_whole(&bytes));
    }
}
