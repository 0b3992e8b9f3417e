//! Mission Planner's `.waypoints`.

use std::io::Write;

use anyhow::Result;

use super::items::Item;
use crate::plan::site::Site;

pub fn bytes(site: &Site, items: &[Item]) -> Result<Vec<u8>> {
    let (place, amsl_m) = (site.home.place, site.home.amsl_m);
    let home =
        Item { command: 16, frame: 0, params: [0.0, 0.0, 0.0, 0.0, place.lat, place.lon, amsl_m] };
    let mut out = b"QGC WPL 110\n".to_vec();
    for (index, Item { command, frame, params }) in [&home].into_iter().chain(items).enumerate() {
        let params = params.map(|value| value.to_string()).join("\t");
        writeln!(out, "{index}\t{}\t{frame}\t{command}\t{params}\t1", u8::from(index == 0))?;
    }
    Ok(out)
}
