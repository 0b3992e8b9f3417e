//! The Litchi app's 46-column CSV.

use std::io::Write;

use anyhow::Result;

use crate::plan::mission::Mission;
use crate::plan::site::Site;

const ACTIONS: usize = 15;
const NONE: (i32, f64) = (-1, 0.0);
const STAY_MS: i32 = 0;
const TAKE_PHOTO: i32 = 1;
const ROTATE_AIRCRAFT: i32 = 4;
const TILT_CAMERA: i32 = 5;
const GIMBAL_INTERPOLATES: u8 = 2;

pub fn bytes(site: &Site, mission: &Mission) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    write!(
        out,
        "latitude,longitude,altitude(m),heading(deg),curvesize(m),rotationdir,gimbalmode,gimbalpitchangle"
    )?;
    (1..=ACTIONS).try_for_each(|action| write!(out, ",actiontype{action},actionparam{action}"))?;
    writeln!(
        out,
        ",altitudemode,speed(m/s),poi_latitude,poi_longitude,poi_altitude(m),poi_altitudemode,photo_timeinterval,photo_distinterval"
    )?;

    let bearings = super::bearings(mission);
    for (index, (waypoint, &[heading_deg, pitch_deg])) in
        mission.waypoints.iter().zip(&bearings).enumerate()
    {
        let (place, heading_deg) =
            (site.frame.place(waypoint.at.truncate()), heading_deg.round().rem_euclid(360.0));
        write!(
            out,
            "{:.8},{:.8},{:.2},{heading_deg},0,0,{GIMBAL_INTERPOLATES},{pitch_deg:.0}",
            place.lat, place.lon, waypoint.at.z
        )?;
        let photo = [
            (ROTATE_AIRCRAFT, heading_deg),
            (TILT_CAMERA, pitch_deg.round()),
            (STAY_MS, 500.0),
            (TAKE_PHOTO, 0.0),
        ];
        let actions = photo.into_iter().filter(|_| waypoint.photo.is_some()).chain([NONE; ACTIONS]);
        actions.take(ACTIONS).try_for_each(|(action, value)| write!(out, ",{action},{value}"))?;
        // Here a waypoint's speed is for the leg that leaves it. Heights are above take-off.
        let speed_m_s = mission.waypoints.get(index + 1).unwrap_or(waypoint).speed_m_s;
        writeln!(out, ",0,{speed_m_s},0,0,0,0,-1,-1")?;
    }
    Ok(out)
}
