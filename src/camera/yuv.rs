//! Converts the uncompressed formats that cameras give to RGB.

use anyhow::{Result, ensure};
use image::{Rgb, RgbImage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    Yuyv,
    Uyvy,
    Nv12,
}

#[derive(Clone, Copy)]
pub struct Yuv {
    pub packing: Packing,
    pub width: u32,
    pub height: u32,
    pub row_bytes: usize,
    /// BT.709 coefficients, and otherwise BT.601.
    pub is_hd: bool,
    pub is_full_range: bool,
}

impl Yuv {
    pub fn to_rgb(self, bytes: &[u8]) -> Result<RgbImage> {
        let (rows, row_bytes) = (self.height as usize, self.row_bytes);
        let (all_rows, pixel_bytes) =
            if self.packing == Packing::Nv12 { (rows + rows.div_ceil(2), 1) } else { (rows, 2) };
        ensure!(
            bytes.len() >= all_rows * row_bytes
                && row_bytes >= pixel_bytes * self.width.next_multiple_of(2) as usize,
            "the frame is cut short"
        );
        let (red_share, blue_share) = if self.is_hd { (0.2126, 0.0722) } else { (0.299, 0.114) };
        let (black, luma_gain, chroma_gain) =
            if self.is_full_range { (0.0, 1.0, 1.0) } else { (16.0, 255.0 / 219.0, 255.0 / 224.0) };
        Ok(RgbImage::from_fn(self.width, self.height, |x, y| {
            let (x, y) = (x as usize, y as usize);
            let (pixel, pair) = (y * row_bytes + 2 * x, y * row_bytes + 4 * (x / 2));
            let chroma = (rows + y / 2) * row_bytes + 2 * (x / 2);
            let [luma, u, v] = match self.packing {
                Packing::Yuyv => [pixel, pair + 1, pair + 3],
                Packing::Uyvy => [pixel + 1, pair, pair + 2],
                Packing::Nv12 => [y * row_bytes + x, chroma, chroma + 1],
            }
            .map(|at| f32::from(bytes[at]));
            let luma = (luma - black) * luma_gain;
            let red = luma + 2.0 * (1.0 - red_share) * chroma_gain * (v - 128.0);
            let blue = luma + 2.0 * (1.0 - blue_share) * chroma_gain * (u - 128.0);
            let green =
                (luma - red_share * red - blue_share * blue) / (1.0 - red_share - blue_share);
            Rgb([red, green, blue].map(|value| (value + 0.5) as u8))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn red_is_red_in_every_packing() {
        let (y, u, v) = (81, 90, 240);
        for (packing, row_bytes, bytes) in [
            (Packing::Yuyv, 4, vec![y, u, y, v, y, u, y, v]),
            (Packing::Uyvy, 4, vec![u, y, v, y, u, y, v, y]),
            (Packing::Nv12, 3, vec![y, y, 0, y, y, 0, u, v, 0]),
        ] {
            let yuv =
                Yuv { packing, width: 2, height: 2, row_bytes, is_hd: false, is_full_range: false };
            assert!(
                yuv.to_rgb(&bytes).unwrap().pixels().all(|pixel| pixel.0 == [254, 0, 0]),
                "{packing:?}"
            );
            assert!(yuv.to_rgb(&bytes[1..]).is_err());
        }
    }
}
