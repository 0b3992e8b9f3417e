//! The pose that a camera wrote into a photo: EXIF's GPS fields and DJI's XMP.

use std::collections::HashMap;

use exif::{Exif, In, Tag, Value};
use image::ImageDecoder;
use jiff::{SignedDuration, Timestamp, civil};

use super::Photo;
use crate::pose::{Attitude, Place, Pose};

impl Photo {
    /// Fields that are missing or malformed stay unknown.
    pub fn recorded_pose(&self) -> Pose {
        let Ok(mut decoder) = self.decoder() else { return Pose::default() };
        let exif = decoder.exif_metadata().ok().flatten();
        let exif = exif.and_then(|raw| exif::Reader::new().read_raw(raw).ok());
        let dji = decoder.xmp_metadata().ok().flatten().and_then(|xmp| dji_numbers(&xmp));
        let dji = |name: &str| dji.as_ref()?.get(name).copied();
        let gimbal = || {
            let [yaw_deg, pitch_deg, roll_deg] =
                [dji("GimbalYawDegree")?, dji("GimbalPitchDegree")?, dji("GimbalRollDegree")?];
            // Some models write a gimbal yaw of exactly 0 always.
            let yaw_deg = if yaw_deg == 0.0 { dji("FlightYawDegree")? } else { yaw_deg };
            Some(Attitude::from_rotation(Attitude { yaw_deg, pitch_deg, roll_deg }.ned_from_body()))
        };
        let place = exif.as_ref().and_then(place);
        Pose {
            time_utc: exif.as_ref().and_then(gps_time),
            place,
            alt_amsl_m: place
                .and_then(|_| dji("AbsoluteAltitude").or(exif.as_ref().and_then(altitude_m))),
            alt_rel_m: dji("RelativeAltitude"),
            attitude: gimbal(),
        }
    }
}

fn dji_numbers(xmp: &[u8]) -> Option<HashMap<String, f64>> {
    let text = String::from_utf8_lossy(xmp);
    let document = roxmltree::Document::parse(text.trim_matches(['\0', ' ', '\n'])).ok()?;
    let mut numbers = HashMap::new();
    // XMP allows a property to be an attribute or an element, and editors change one to the other.
    for node in document.descendants() {
        let element =
            (node.tag_name().namespace(), node.tag_name().name(), node.text().unwrap_or(""));
        let attributes = node.attributes().map(|a| (a.namespace(), a.name(), a.value()));
        for (namespace, name, value) in attributes.chain([element]) {
            let number = value.trim().parse().ok().filter(|number: &f64| number.is_finite());
            if let Some(number) =
                number.filter(|_| namespace.is_some_and(|n| n.contains("drone-dji")))
            {
                numbers.insert(name.to_owned(), number);
            }
        }
    }
    Some(numbers)
}

/// Degrees or hours, minutes and seconds as one number; or a single rational as it is.
fn sexagesimal(exif: &Exif, tag: Tag) -> Option<f64> {
    let Value::Rational(parts) = &exif.get_field(tag, In::PRIMARY)?.value else { return None };
    let total =
        parts.iter().rev().map(|part| part.to_f64()).reduce(|below, part| part + below / 60.0);
    total.filter(|total| total.is_finite())
}

fn text(exif: &Exif, tag: Tag) -> Option<&str> {
    let Value::Ascii(lines) = &exif.get_field(tag, In::PRIMARY)?.value else { return None };
    str::from_utf8(lines.first()?).ok()
}

fn place(exif: &Exif) -> Option<Place> {
    let signed = |tag, side, negative: &str| {
        Some(sexagesimal(exif, tag)? * if text(exif, side)? == negative { -1.0 } else { 1.0 })
    };
    Place::checked(
        signed(Tag::GPSLatitude, Tag::GPSLatitudeRef, "S")?,
        signed(Tag::GPSLongitude, Tag::GPSLongitudeRef, "W")?,
    )
}

fn altitude_m(exif: &Exif) -> Option<f64> {
    let side = exif.get_field(Tag::GPSAltitudeRef, In::PRIMARY).and_then(|f| f.value.get_uint(0));
    Some(sexagesimal(exif, Tag::GPSAltitude)? * if side == Some(1) { -1.0 } else { 1.0 })
}

/// The camera's own date has no zone and is often wrong, so only GPS time is taken.
fn gps_time(exif: &Exif) -> Option<Timestamp> {
    let date = civil::Date::strptime("%Y:%m:%d", text(exif, Tag::GPSDateStamp)?).ok()?;
    let seconds = SignedDuration::try_from_secs_f64(sexagesimal(exif, Tag::GPSTimeStamp)? * 3600.0);
    let days = date.duration_since(civil::date(1970, 1, 1));
    Timestamp::from_duration(days.checked_add(seconds.ok()?)?).ok()
}
