//! QGroundControl's `.plan`.

use anyhow::Result;
use serde_json::json;

use super::items::Item;
use crate::plan::mission::{Autopilot, TRANSIT_M_S};
use crate::plan::site::Site;

pub fn bytes(site: &Site, items: &[Item], autopilot: Autopilot) -> Result<Vec<u8>> {
    let simple = |(item, number): (&Item, u32)| {
        json!({
            "type": "SimpleItem",
            "autoContinue": true,
            "doJumpId": number,
            "command": item.command,
            "frame": item.frame,
            "params": item.params,
        })
    };
    let plan = json!({
        "fileType": "Plan",
        "version": 1,
        "groundStation": "Panicle",
        "geoFence": { "version": 2, "circles": [], "polygons": [] },
        "rallyPoints": { "version": 2, "points": [] },
        "mission": {
            "version": 2,
            "firmwareType": if autopilot == Autopilot::Px4 { 12 } else { 3 },
            "vehicleType": 2,
            "globalPlanAltitudeMode": 1,
            "cruiseSpeed": TRANSIT_M_S,
            "hoverSpeed": TRANSIT_M_S,
            "plannedHomePosition": [site.home.place.lat, site.home.place.lon, site.home.amsl_m],
            "items": items.iter().zip(1..).map(simple).collect::<Vec<_>>(),
        },
    });
    Ok(serde_json::to_vec(&plan)?)
}
